//! InfluxDB's line protocol: one measurement, tagged by device, with a field for each of ours.

use accelmon_sdk::sink::{Batch, Description, Layout, Value};
use accelmon_sdk::{Result, Sink, daemon, delivery, export};
use std::collections::BTreeMap;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Influx {
    measurement: Option<String>,
    labels: BTreeMap<String, String>,
    fields: Vec<String>,
    /// Each device's measurement and tags.
    #[serde(skip)]
    keys: Vec<String>,
}

impl Sink for Influx {
    fn describe(&mut self) -> Result<Description> {
        if let Some(taken) =
            self.labels.keys().find(|name| ["device", "uuid", "model", "time", ""].contains(&name.as_str()))
        {
            return Err(format!("[config] labels: {taken:?} cannot be a tag").into());
        }
        if self.measurement.as_ref().is_some_and(|name| !name.starts_with(|first: char| first.is_alphanumeric())) {
            return Err("[config] measurement: it must start with a letter or a digit".into());
        }
        delivery::node_samples();
        self.labels.entry("host".into()).or_insert_with(daemon::hostname);
        let description = Description::new("InfluxDB's line protocol", "text/plain; charset=utf-8");
        Ok(Description { final_statuses: vec![400, 413, 422], fields: self.fields.clone(), ..description })
    }

    fn layout_changed(&mut self, layout: &Layout) {
        let keys = layout.devices.iter().map(|device| {
            let mut tags = self.labels.clone();
            let own =
                [("device", device.index.to_string()), ("uuid", device.id.clone()), ("model", device.model.clone())];
            if !device.is_node() {
                tags.extend(own.map(|(name, value)| (name.into(), value)));
            }
            let tags = tags.iter().filter(|(_, value)| !value.is_empty());
            let tags: String =
                tags.map(|(name, value)| format!(",{}={}", escape(name, ", ="), escape(value, ", ="))).collect();
            format!("{}{tags} ", escape(self.measurement.as_deref().unwrap_or("accel"), ", "))
        });
        self.keys = keys.collect();
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        let mut lines = String::new();
        for (sample, &device) in batch.samples(layout).zip(&batch.devices) {
            lines.extend([&self.keys[device as usize], sample.field.name.as_str(), "="]);
            match sample.value {
                Value::Number(number) => lines.push_str(zmij::Buffer::new().format_finite(number)),
                Value::Text(text) => lines.extend(["\"", &escape(text, "\""), "\""]),
            }
            lines.extend([" ", itoa::Buffer::new().format((sample.time * 1e6).round() as i64), "000\n"]);
        }
        Ok(lines.into_bytes())
    }
}

/// The protocol has no escape for a line break, and its versions disagree on backslashes, so both are replaced.
fn escape(text: &str, special: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        let safe = match character {
            '\\' => '/',
            control if control.is_control() => ' ',
            other => other,
        };
        if special.contains(safe) {
            escaped.push('\\');
        }
        escaped.push(safe);
    }
    escaped
}

export!(sink: Influx);
