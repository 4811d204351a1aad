//! The JSON object that a program gets on its stdin.

use accelmon_sdk::smi::{self, Absence};
use accelmon_sdk::{Field, FieldKind, NODE, Result, Run, daemon};
use serde::Serialize;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

#[derive(Serialize)]
struct Input<'a> {
    hostname: String,
    level: u8,
    config: &'a Map<String, Value>,
    devices: Vec<DeviceInput<'a>>,
    node: Readings<'a>,
}

#[derive(Serialize)]
struct DeviceInput<'a> {
    index: u32,
    id: String,
    vendor: String,
    model: String,
    pci_address: Option<String>,
    simulated: bool,
    state: String,
    attributes: BTreeMap<String, String>,
    /// By field, then by kind.
    limits: BTreeMap<String, BTreeMap<String, f64>>,
    #[serde(flatten)]
    readings: Readings<'a>,
}

#[derive(Default, Serialize)]
struct Readings<'a> {
    readings: BTreeMap<&'a str, Value>,
    /// Why a field that the device has cannot be read.
    absent: BTreeMap<&'a str, &'static str>,
}

/// It is one line, so that a shell's `read` gets all of it.
pub fn describe(run: &Run, config: &Map<String, Value>) -> Result<Vec<u8>> {
    let fields = smi::fields();
    let devices = run.devices.iter().filter_map(|&index| describe_device(index, &fields)).collect();
    let node = read_all(NODE, &fields);
    let mut line =
        serde_json::to_vec(&Input { hostname: daemon::hostname(), level: run.level, config, devices, node })?;
    line.push(b'\n');
    Ok(line)
}

fn describe_device(index: u32, fields: &[Field]) -> Option<DeviceInput<'_>> {
    let device = smi::describe_device(index)?;
    let mut limits = BTreeMap::<_, BTreeMap<_, _>>::new();
    for limit in smi::limits(index) {
        limits.entry(limit.field).or_default().insert(limit.kind, limit.value);
    }
    Some(DeviceInput {
        index,
        id: device.id,
        vendor: device.vendor,
        model: device.model,
        pci_address: device.pci_address,
        simulated: device.simulated,
        state: smi::device_status(index)?.state,
        attributes: device.attributes.into_iter().collect(),
        limits,
        readings: read_all(index, fields),
    })
}

fn read_all(index: u32, fields: &[Field]) -> Readings<'_> {
    let mut all = Readings::default();
    for field in fields {
        let reading = match field.kind {
            FieldKind::Text => smi::latest_text(index, &field.name).map(Value::from),
            _ => smi::value(index, &field.name).map(number),
        };
        match reading {
            Ok(value) => _ = all.readings.insert(&field.name, value),
            Err(Absence::Unsupported) => {}
            Err(why) => _ = all.absent.insert(&field.name, why.name()),
        }
    }
    all
}

/// A whole number is written without `.0`, since a shell cannot compare it otherwise.
fn number(value: f64) -> Value {
    let whole = value as i64;
    if whole as f64 == value { whole.into() } else { value.into() }
}
