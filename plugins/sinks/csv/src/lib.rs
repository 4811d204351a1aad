//! A CSV row for each sample.

use accelmon_sdk::sink::{Batch, Description, Layout, Value};
use accelmon_sdk::{Device, Result, Sink, delivery, export};

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Csv {
    fields: Vec<String>,
    /// Each device's cells, with the commas around them.
    #[serde(skip)]
    devices: Vec<String>,
}

impl Sink for Csv {
    fn describe(&mut self) -> Result<Description> {
        delivery::node_samples();
        Ok(Description {
            fields: self.fields.clone(),
            ..Description::new("A CSV row for each sample", "text/csv; charset=utf-8")
        })
    }

    fn layout_changed(&mut self, layout: &Layout) {
        let cells = |device: &Device| {
            if device.is_node() { ",,,".into() } else { format!(",{},{},", device.index, cell(&device.id)) }
        };
        self.devices = layout.devices.iter().map(cells).collect();
    }

    fn begin(&mut self) -> Result<Vec<u8>> {
        Ok(b"time,device,uuid,field,value,unit\n".into())
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        let mut rows = String::new();
        let mut digits = zmij::Buffer::new();
        for row in batch.rows_by_time() {
            let sample = batch.sample(layout, row);
            rows.extend([
                digits.format_finite(sample.time),
                &self.devices[batch.devices[row] as usize],
                &sample.field.name,
                ",",
            ]);
            match sample.value {
                Value::Number(number) => rows.push_str(digits.format_finite(number)),
                Value::Text(text) => rows.push_str(&cell(text)),
            }
            rows.extend([",", &sample.field.unit, "\n"]);
        }
        Ok(rows.into_bytes())
    }
}

/// Text that a spreadsheet would take for a formula gets an apostrophe before it.
fn cell(text: &str) -> String {
    let guard = if text.trim_start_matches(' ').starts_with(['=', '+', '-', '@', '\t', '\r']) { "'" } else { "" };
    let quote = if text.contains([',', '"', '\n', '\r', ';', '\t']) { "\"" } else { "" };
    [quote, guard, &text.replace('"', "\"\""), quote].concat()
}

export!(sink: Csv);
