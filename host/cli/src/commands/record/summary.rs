//! What a recording says of itself at its end.

use crate::output::{self, quantity};
use accelmon_core::DeviceIndex;
use serde::Serialize;
use std::path::Path;

#[derive(Serialize)]
pub struct Summary {
    /// Without the pauses.
    pub seconds: f64,
    pub samples: u64,
    pub devices: Vec<DeviceSummary>,
    /// The node's own fields.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node: Vec<FieldSummary>,
}

#[derive(Serialize)]
pub struct DeviceSummary {
    pub index: DeviceIndex,
    pub id: String,
    pub simulated: bool,
    pub ticks: u64,
    /// Ticks that gave no sample: the sampler was late, or the device did not answer.
    pub missed_ticks: u64,
    pub energy_joules: Option<f64>,
    pub fields: Vec<FieldSummary>,
}

#[derive(Serialize)]
pub struct FieldSummary {
    pub name: String,
    pub unit: String,
    pub min: f64,
    pub mean: f64,
    pub max: f64,
    pub samples: u64,
}

impl FieldSummary {
    fn row(&self, holder: String) -> Vec<String> {
        let figures = [self.min, self.mean, self.max].map(|value| quantity(value, &self.unit));
        [holder, self.name.clone()].into_iter().chain(figures).collect()
    }
}

impl Summary {
    /// On stderr, since stdout is the command's.
    pub fn print(&self, file: &Path) {
        let name = |device: &DeviceSummary| format!("{}{}", device.index, if device.simulated { " (sim)" } else { "" });
        let rows = self.devices.iter().flat_map(|device| {
            let fields = device.fields.iter().map(move |field| field.row(name(device)));
            let energy = device.energy_joules.map_or("(no power reading)".into(), |joules| quantity(joules, "joules"));
            let missed = format!("{} of {}", device.missed_ticks, device.ticks);
            let total = |what: &str, figure| {
                vec![name(device), what.into(), String::new(), String::new(), String::new(), figure]
            };
            fields.chain([total("energy", energy), total("missed ticks", missed)])
        });
        let rows = rows.chain(self.node.iter().map(|field| field.row("node".into())));
        if !self.devices.is_empty() || !self.node.is_empty() {
            output::note(&output::render_table(&["DEVICE", "FIELD", "MIN", "MEAN", "MAX", "TOTAL"], rows));
        }
        output::note(&format!("{} samples over {:.2} s are in {}", self.samples, self.seconds, file.display()));
    }
}
