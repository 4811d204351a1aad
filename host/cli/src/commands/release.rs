//! `accelmon release`.

use crate::child::Signals;
use crate::client::{Client, ClientOptions};
use crate::output;
use accelmon_core::units;
use accelmon_server::api::devices::ListedDevice;
use accelmon_server::api::release::Released;
use anyhow::ensure;
use std::ffi::OsString;
use std::process::ExitCode;
use std::time::{Duration, Instant};

/// NVML may have to wake every card.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Release {
    /// Keep them released for this long
    #[arg(long, value_name = "DURATION", value_parser = units::parse_duration, conflicts_with = "command")]
    duration: Option<Duration>,
    /// Keep them released while this runs, and exit as it does
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: ClientOptions,
}

impl Release {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut holder = Client::daemon(&self.options.common).await?;
        let mut hold = holder.stream("/api/v1/release", &()).await?;
        let Released { complete } = hold.next().await?;
        ensure!(complete, "a read or a worker is stuck in the driver, and still holds a device; see `accelmon doctor`");
        output::note("the devices are released");
        let code = if self.command.is_empty() {
            tokio::time::sleep(self.duration.unwrap_or_default()).await;
            ExitCode::SUCCESS
        } else {
            Signals::catch()?.run(&self.command, &[]).await.into()
        };
        drop((hold, holder));
        if let Err(error) = self.show_found().await {
            output::note(&format!("accelmon: {error:#}"));
        }
        Ok(code)
    }

    async fn show_found(&self) -> anyhow::Result<()> {
        let mut client = Client::daemon(&self.options.common).await?;
        let deadline = Instant::now() + SEARCH_TIMEOUT;
        loop {
            let devices: Vec<ListedDevice> = client.get("/api/v1/devices").await?;
            if devices.iter().all(|device| !device.released) || Instant::now() > deadline {
                return super::devices::print(&devices, self.options.json);
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}
