//! Our fields and devices in OpenTelemetry's hardware conventions. What those lack is named `accel.FAMILY`.

use crate::wire::{Instrument, KeyValue, attribute};
use accelmon_sdk::{Device, Field, FieldKind};

/// A metric's name, unit and instrument.
pub type Identity = (String, String, Instrument);

pub fn of_field(field: &Field) -> (Identity, Vec<KeyValue>) {
    use Instrument::*;
    let member = field.labels.first().map_or("", |(_, value)| value.as_str());
    let own = if field.kind == FieldKind::Counter { Counter } else { Gauge };
    let (name, instrument, attributes) = match (field.family.as_str(), member) {
        ("utilization", _) => ("hw.gpu.utilization", Gauge, vec![("hw.gpu.task", "general")]),
        ("engine_utilization", "encoder" | "decoder") => ("hw.gpu.utilization", Gauge, vec![("hw.gpu.task", member)]),
        ("memory_used", _) => ("hw.gpu.memory.usage", UpDownCounter, vec![]),
        ("memory_total", _) => ("hw.gpu.memory.limit", UpDownCounter, vec![]),
        ("power", _) => ("hw.power", Gauge, vec![]),
        ("energy", _) => ("hw.energy", Counter, vec![]),
        ("ecc_errors", _) => ("hw.errors", Counter, vec![("error.type", member)]),
        ("temperature", _) => ("hw.temperature", Gauge, vec![("hw.sensor_location", member)]),
        ("voltage", _) => ("hw.voltage", Gauge, vec![("hw.sensor_location", member)]),
        ("fan_speed", _) => ("hw.fan.speed", Gauge, vec![("hw.sensor_location", member)]),
        _ => ("", own, field.labels.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()),
    };
    let unit = match field.unit.as_str() {
        "" if name == "hw.errors" => "{error}",
        "" | "ratio" => "1",
        "celsius" => "Cel",
        "watts" => "W",
        "joules" => "J",
        "volts" => "V",
        "hertz" => "Hz",
        "seconds" => "s",
        "bytes" => "By",
        "bytes_per_second" => "By/s",
        "rpm" => "rpm",
        other => &format!("{{{other}}}"),
    };
    let name = if name.is_empty() { format!("accel.{}", field.family) } else { name.into() };
    ((name, unit.into(), instrument), attributes.into_iter().map(|(key, value)| attribute(key, value)).collect())
}

/// The node has none, since the resource describes it.
pub fn of_device(device: &Device, all: &[Device]) -> Vec<KeyValue> {
    if device.is_node() {
        return Vec::new();
    }
    let name = format!("gpu{}", device.index);
    let attributes = [
        ("hw.id", Some(device.id.as_str())),
        ("hw.type", Some("gpu")),
        ("hw.name", Some(&name)),
        ("hw.vendor", Some(&device.vendor)),
        ("hw.model", Some(&device.model)),
        ("hw.parent", device.parent.and_then(|parent| all.get(parent as usize)).map(|parent| parent.id.as_str())),
        ("hw.serial_number", device.attribute("serial")),
        ("hw.driver_version", device.attribute("driver_version")),
        ("hw.firmware_version", device.attribute("firmware_version")),
    ];
    attributes.into_iter().filter_map(|(key, value)| Some(attribute(key, value?))).collect()
}
