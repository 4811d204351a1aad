//! Encodes each sample as a line of JSON. The node's own samples have a device of null.

use accelmon_sdk::sink::{Batch, Description, Layout, Sample, Value};
use accelmon_sdk::{Result, Sink, delivery, export};

/// Its fields are the keys of the sidecar's `[config]` table.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonLines {}

#[derive(serde::Serialize)]
struct Line<'a> {
    time: f64,
    device: Option<u32>,
    field: &'a str,
    value: Value<'a>,
}

impl Sink for JsonLines {
    fn describe(&mut self) -> Result<Description> {
        delivery::node_samples();
        Ok(Description::new("A line of JSON for each sample", "application/x-ndjson"))
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for Sample { device, field, time, value } in batch.samples(layout) {
            let device = (!device.is_node()).then_some(device.index);
            serde_json::to_writer(&mut bytes, &Line { time, device, field: &field.name, value })?;
            bytes.push(b'\n');
        }
        Ok(bytes)
    }
}

export!(sink: JsonLines);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::testing::FakeDevice;

    #[test]
    fn numbers_and_texts_get_a_line_each() {
        FakeDevice::new().value("power", 210.5).text("state", "\"auto\"").install();
        let layout = Layout::of_node();
        let text = String::from_utf8(JsonLines {}.encode(&layout, &Batch::latest(&layout)).unwrap()).unwrap();
        let expected = [
            r#"{"time":0.0,"device":0,"field":"power","value":210.5}"#,
            r#"{"time":0.0,"device":0,"field":"state","value":"\"auto\""}"#,
        ];
        assert_eq!(text.lines().collect::<Vec<_>>(), expected);
    }
}
