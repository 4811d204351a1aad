//! `accelmon demo`.

use crate::client::{Client, ClientOptions};
use crate::output;
use accelmon_core::DeviceIndex;
use accelmon_drivers::simulator::SimulatedFault;
use accelmon_server::api::inject::Injection;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Demo {
    /// Plant a fault in a simulated device, or clear its faults
    Inject {
        device: u32,
        /// hot, ecc, throttled, pcie-downgrade, hung, lost, busy, stuck-bit, aliased-addresses, wrong-product,
        /// slow-link, compute-hang, frozen-counters or clear
        fault: String,
        #[command(flatten)]
        options: ClientOptions,
    },
}

impl Demo {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let Self::Inject { device, fault, options } = self;
        let injection = Injection { device: DeviceIndex(device), fault: SimulatedFault::named(&fault)?.to_string() };
        let done: Injection = Client::daemon(&options.common).await?.post("/api/v1/demo/inject", &injection).await?;
        if options.json {
            output::json(&done)?;
        } else {
            output::lines(&format!("device {device}: {}", done.fault));
        }
        Ok(ExitCode::SUCCESS)
    }
}
