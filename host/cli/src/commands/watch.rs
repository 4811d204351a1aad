//! `accelmon watch`.

use crate::client::{Client, ClientOptions, EngineNeeds};
use crate::output;
use accelmon_core::FieldInfo;
use accelmon_core::text::printable;
use accelmon_core::units;
use accelmon_server::api::readings::{LatestReadings, ReadingsQuery};
use accelmon_server::api::watch::WatchRequest;
use accelmon_server::device_list::DeviceList;
use std::process::ExitCode;
use std::time::{Duration, UNIX_EPOCH};

const USUAL_FIELDS: &str = "utilization,power,temperature_edge,temperature_junction,clock_core,memory_used";
/// Room for `(unsupported)`.
const MIN_WIDTH: usize = 13;
const LINES_PER_HEADER: usize = 40;

#[derive(clap::Args)]
pub struct Watch {
    /// Fields or families, such as power,temperature
    #[arg(long, default_value = USUAL_FIELDS, value_name = "LIST")]
    fields: String,
    /// Such as 0,2-4
    #[arg(long, default_value = "all", value_name = "LIST")]
    devices: DeviceList,
    /// How often to sample and print
    #[arg(long, default_value = "1s", value_name = "PERIOD")]
    every: units::Span,
    /// Stop after this many rounds
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    #[command(flatten)]
    options: ClientOptions,
}

impl Watch {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut client = Client::open(&self.options.common, EngineNeeds::Plugins).await?;
        let known: Vec<FieldInfo> = client.get("/api/v1/fields").await?;
        let select = ReadingsQuery { devices: self.devices, fields: Some(self.fields.clone()) };
        let mut rounds = client.stream("/api/v1/watch", &WatchRequest { select, every: self.every.into() }).await?;
        let mut columns = Vec::new();
        let mut lines = usize::MAX;
        for round in 0..self.count.unwrap_or(u64::MAX) {
            let latest: LatestReadings = rounds.next().await?;
            anyhow::ensure!(
                !latest.devices.is_empty() || !latest.node.is_empty(),
                "no devices were found; `accelmon doctor` says why"
            );
            if self.options.json {
                output::json_line(&latest)?;
                continue;
            }
            if round == 0 {
                columns = choose_columns(&self.fields, &known, &latest);
            }
            if lines >= LINES_PER_HEADER {
                print_row("TIME (UTC)", "DEVICE", &columns, |field| field.name.clone());
                lines = 0;
            }
            let time = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_secs_f64(latest.time)).to_string();
            let has_device_fields = columns.iter().any(|field| !field.is_of_node());
            for device in latest.devices.iter().filter(|_| has_device_fields) {
                let name = format!("{}{}", device.index, if device.simulated { " (sim)" } else { "" });
                let cell =
                    |field: &FieldInfo| if field.is_of_node() { String::new() } else { output::reading(device, field) };
                print_row(&time[11..23], &name, &columns, cell);
                lines += 1;
            }
            if !latest.node.is_empty() {
                let cell =
                    |field: &FieldInfo| latest.node.get(&field.name).map(output::node_reading).unwrap_or_default();
                print_row(&time[11..23], "node", &columns, cell);
                lines += 1;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The fields in the order named. Of a family, or of the usual fields, only those that some device has.
fn choose_columns<'a>(names: &str, known: &'a [FieldInfo], first: &LatestReadings) -> Vec<&'a FieldInfo> {
    let is_supported = |field: &FieldInfo| {
        let unsupported = Some(&accelmon_core::Absence::Unsupported);
        field.is_of_node() || first.devices.iter().any(|device| device.absent.get(field.name.as_str()) != unsupported)
    };
    let columns = names.split(',').map(|name| name.trim().to_lowercase()).flat_map(|name| {
        let is_named =
            |field: &&FieldInfo| field.name == name || field.family == name || (name == "node" && field.is_of_node());
        let named: Vec<_> = known.iter().filter(is_named).collect();
        let keep_all = names != USUAL_FIELDS && !named.iter().any(|field| is_supported(field));
        named.into_iter().filter(move |field| keep_all || is_supported(field))
    });
    columns.collect()
}

fn print_row(time: &str, device: &str, columns: &[&FieldInfo], cell: impl Fn(&FieldInfo) -> String) {
    let cells =
        columns.iter().map(|field| format!("  {:>1$}", printable(&cell(field)), field.name.len().max(MIN_WIDTH)));
    output::lines(&format!("{time:<12}  {device:<8}{}", cells.collect::<String>()));
}
