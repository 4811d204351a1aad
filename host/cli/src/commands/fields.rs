//! `accelmon fields`.

use crate::client::{Client, ClientOptions, EngineNeeds};
use crate::output;
use accelmon_core::{Absence, FieldInfo};
use accelmon_server::api::readings::{DeviceValues, LatestReadings};
use accelmon_server::device_list::DeviceList;
use serde_json::json;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Fields {
    /// Such as 0,2-4
    #[arg(long, default_value = "all", value_name = "LIST")]
    devices: DeviceList,
    /// Describe the fields instead of showing their values
    #[arg(long)]
    describe: bool,
    #[command(flatten)]
    options: ClientOptions,
}

impl Fields {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut client = Client::open(&self.options.common, EngineNeeds::AllReadings).await?;
        let fields: Vec<FieldInfo> = client.get("/api/v1/fields").await?;
        let latest: LatestReadings = client.get(&format!("/api/v1/latest?devices={}", self.devices)).await?;
        if self.options.json {
            output::json(&fields.iter().map(|field| to_json(field, &latest)).collect::<Vec<_>>())?;
        } else if self.describe {
            output::table(&["FIELD", "KIND", "UNIT", "RDC", "MEANING"], fields.iter().map(description));
        } else if latest.devices.is_empty() && latest.node.is_empty() {
            super::doctor::explain_no_devices(&mut client).await?;
        } else {
            print_values(&fields, &latest);
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn description(field: &FieldInfo) -> Vec<String> {
    let rdc_id = field.rdc_id.map(|id| id.to_string()).unwrap_or_default();
    vec![field.name.clone(), field.kind.to_string(), field.unit.clone(), rdc_id, field.help.clone()]
}

fn absence(device: &DeviceValues, field: &FieldInfo) -> Option<Absence> {
    let name = field.name.as_str();
    (!device.values.contains_key(name)).then(|| device.absent.get(name).copied().unwrap_or(Absence::Unsupported))
}

fn to_json(field: &FieldInfo, latest: &LatestReadings) -> serde_json::Value {
    let readings = latest.devices.iter().map(|device| match device.values.get(field.name.as_str()) {
        Some(reading) => json!({"device": device.index, "value": reading.value, "time": reading.time}),
        None => json!({"device": device.index, "absent": absence(device, field)}),
    });
    let mut described = json!(field);
    described["readings"] = match latest.node.get(&field.name) {
        Some(of_node) => json!([of_node.reading]),
        None => readings.collect(),
    };
    described
}

/// The devices' fields, and then the node's own.
pub fn print_values(fields: &[FieldInfo], latest: &LatestReadings) {
    let of_devices: Vec<_> = fields.iter().filter(|field| !field.is_of_node()).cloned().collect();
    let has_table = !of_devices.is_empty() && !latest.devices.is_empty();
    if has_table {
        print_device_values(&of_devices, &latest.devices);
    }
    if !latest.node.is_empty() {
        if has_table {
            output::lines("");
        }
        let rows = latest.node.iter().map(|(name, value)| vec![name.clone(), output::node_reading(value)]);
        output::table(&["FIELD", "NODE"], rows);
    }
}

/// A column for each device. Fields that none of them has are named at the end.
fn print_device_values(fields: &[FieldInfo], devices: &[DeviceValues]) {
    let is_unsupported =
        |field: &&FieldInfo| devices.iter().all(|device| absence(device, field) == Some(Absence::Unsupported));
    let (unsupported, supported): (Vec<_>, Vec<_>) = fields.iter().partition(is_unsupported);
    let columns = devices
        .iter()
        .map(|device| format!("{}{}", if device.simulated { "SIMULATED " } else { "DEVICE " }, device.index));
    let rows = supported.iter().map(|field| {
        std::iter::once(field.name.clone()).chain(devices.iter().map(|device| output::reading(device, field))).collect()
    });
    output::table(&std::iter::once("FIELD".into()).chain(columns).collect::<Vec<String>>(), rows);
    let families = unsupported.chunk_by(|a, b| a.family == b.family).map(|members| match members {
        [only] => only.name.clone(),
        _ => {
            let suffixes: Vec<_> = members
                .iter()
                .map(|field| field.name.trim_start_matches(&field.family).trim_start_matches('_'))
                .collect();
            format!("{}_{{{}}}", members[0].family, suffixes.join(","))
        }
    });
    if !unsupported.is_empty() {
        output::section("Unsupported on these devices:", &families.collect::<Vec<_>>().join("\n"));
    }
}
