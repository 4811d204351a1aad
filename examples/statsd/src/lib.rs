//! StatsD gauges, named PREFIX.HOST.DEVICE.FIELD. The node's own fields have `node` for their device.
//!
//! A counter is sent as a gauge of its total, so a datagram that is lost or repeated falsifies nothing.

use accelmon_sdk::sink::{Batch, Description, Layout, Value};
use accelmon_sdk::{Result, Sink, daemon, delivery, export};
use std::fmt::Write;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Statsd {
    prefix: Option<String>,
    fields: Vec<String>,
}

impl Statsd {
    fn prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or("accel").trim()
    }
}

impl Sink for Statsd {
    fn describe(&mut self) -> Result<Description> {
        if self.prefix().split('.').any(|part| part.is_empty() || plain(part) != part) {
            return Err("[config]: prefix must be a name such as gpu.rack1".into());
        }
        delivery::node_samples();
        Ok(Description { fields: self.fields.clone(), ..Description::new("Gauges for StatsD", "text/plain") })
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        let host = plain(&daemon::hostname());
        let mut lines = String::new();
        for rows in batch.series() {
            // A gauge keeps only its last value.
            let sample = batch.sample(layout, rows.end - 1);
            let Value::Number(value) = sample.value else { continue };
            let device = if sample.device.is_node() { "node".into() } else { sample.device.index.to_string() };
            let name = format!("{}.{host}.{device}.{}", self.prefix(), sample.field.name);
            // StatsD takes a number with a sign for a change, so the gauge is first set to zero.
            if value.is_sign_negative() {
                writeln!(lines, "{name}:0|g")?;
            }
            writeln!(lines, "{name}:{value}|g")?;
        }
        Ok(lines.into_bytes())
    }
}

/// The protocol has no escapes, so whatever could end a part of a name is replaced.
fn plain(text: &str) -> String {
    text.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_")
}

export!(sink: Statsd);
