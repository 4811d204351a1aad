//! Base units as people read them.

use accelmon_core::FieldInfo;
use accelmon_server::api::readings::{DeviceValues, NodeReading, NodeValue};
use bytesize::ByteSize;

/// A device's value for a field; otherwise the reason for its absence, in brackets.
pub fn reading(device: &DeviceValues, field: &FieldInfo) -> String {
    match device.values.get(field.name.as_str()).map(|reading| &reading.value) {
        Some(serde_json::Value::String(text)) => text.clone(),
        Some(number) => quantity(number.as_f64().unwrap_or(f64::NAN), &field.unit),
        None => format!("({})", device.absent.get(field.name.as_str()).map_or("unsupported", |why| why.into())),
    }
}

/// As [`reading`], for one of the node's own fields.
pub fn node_reading(NodeValue { unit, reading }: &NodeValue) -> String {
    match reading {
        NodeReading::Present { value, .. } => quantity(*value, unit),
        NodeReading::Absent { absent } => format!("({absent})"),
    }
}

pub fn quantity(value: f64, unit: &str) -> String {
    let (scaled, symbol) = match unit {
        "bytes" if value >= 0.0 => return ByteSize(value as u64).to_string(),
        "bytes_per_second" if value >= 0.0 => return format!("{}/s", ByteSize(value as u64).display().si()),
        "celsius" => (value, " C"),
        "watts" => (value, " W"),
        "joules" => (value, " J"),
        "volts" => (value, " V"),
        "seconds" => (value, " s"),
        "hertz" if value.abs() >= 1e6 || value == 0.0 => (value / 1e6, " MHz"),
        "flops" if value.abs() >= 1e6 => (value / 1e9, " GFLOP/s"),
        "ratio" => (value * 100.0, "%"),
        "transfers_per_second" => (value / 1e9, " GT/s"),
        "per_second" => (value, "/s"),
        "" => (value, ""),
        other => return format!("{} {other}", rounded(value)),
    };
    rounded(scaled) + symbol
}

/// Three decimals, or three digits of a number too small for that.
fn rounded(value: f64) -> String {
    if value != 0.0 && value.abs() < 0.001 {
        return format!("{value:.2e}");
    }
    format!("{value:.3}").trim_end_matches('0').trim_end_matches('.').into()
}

#[cfg(test)]
mod tests {
    use super::quantity;

    #[test]
    fn values_keep_their_size() {
        let shown = [(0.07, "ratio"), (1700e6, "hertz"), (100.0, "watts"), (0.0, ""), (2e-5, "flops"), (-1.5, "bytes")];
        assert_eq!(
            shown.map(|(value, unit)| quantity(value, unit)),
            ["7%", "1700 MHz", "100 W", "0", "2.00e-5 flops", "-1.5 bytes"]
        );
    }
}
