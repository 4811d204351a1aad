//! `accelmon devices`.

use crate::client::{Client, ClientOptions, EngineNeeds};
use crate::output;
use accelmon_server::api::devices::ListedDevice;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Devices {
    #[command(flatten)]
    options: ClientOptions,
}

impl Devices {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        // Only JSON shows processes, which are a slow read.
        let needs = if self.options.json { EngineNeeds::AllReadings } else { EngineNeeds::Devices };
        let mut client = Client::open(&self.options.common, needs).await?;
        let devices: Vec<ListedDevice> = client.get("/api/v1/devices").await?;
        print(&devices, self.options.json)?;
        if devices.is_empty() {
            super::doctor::explain_no_devices(&mut client).await?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn print(devices: &[ListedDevice], as_json: bool) -> anyhow::Result<()> {
    if as_json {
        output::json(&devices)?;
    } else if !devices.is_empty() {
        output::table(&["DEVICE", "VENDOR", "MODEL", "PCI", "ID", "STATE"], devices.iter().map(row));
    }
    Ok(())
}

fn row(device: &ListedDevice) -> Vec<String> {
    let place = device.parent.map(|parent| format!("part of {parent}")).or(device.pci_address.clone());
    let state = device.reason.as_ref().map_or(device.state.to_string(), |reason| format!("{}: {reason}", device.state));
    let vendor = device.vendor.clone();
    let model = device.model.clone();
    let id = device.id.clone();
    vec![device.index.to_string(), vendor, model, place.unwrap_or("-".into()), id, state]
}
