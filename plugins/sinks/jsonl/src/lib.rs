//! A JSON object on each line: samples, events, incidents and job reports, told apart by `type`.

use accelmon_sdk::sink::{Batch, Description, Layout, Value};
use accelmon_sdk::{Result, Sink, delivery, export};
use serde::Serialize;
use serde_json::json;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Jsonl {
    fields: Vec<String>,
}

#[derive(Serialize)]
struct SampleLine<'a> {
    r#type: &'static str,
    time: f64,
    /// Both are null for the node's own fields.
    device: Option<u32>,
    uuid: Option<&'a str>,
    field: &'a str,
    value: Value<'a>,
    unit: &'a str,
}

impl Sink for Jsonl {
    fn describe(&mut self) -> Result<Description> {
        delivery::node_samples();
        Ok(Description {
            fields: self.fields.clone(),
            ..Description::new("A JSON object on each line", "application/x-ndjson")
        })
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        let mut lines = Vec::new();
        for sample in batch.rows_by_time().into_iter().map(|row| batch.sample(layout, row)) {
            let device = Some(sample.device).filter(|device| !device.is_node());
            let line = SampleLine {
                r#type: "sample",
                time: sample.time,
                device: device.map(|device| device.index),
                uuid: device.map(|device| device.id.as_str()),
                field: &sample.field.name,
                value: sample.value,
                unit: &sample.field.unit,
            };
            push(&mut lines, &line)?;
        }
        let news = delivery::take_news();
        for event in &news.events {
            let uuid = layout.device(event.device).map(|device| &device.id);
            push(
                &mut lines,
                &json!({
                    "type": "event", "time": event.time, "device": event.device, "uuid": uuid, "kind": event.kind,
                    "code": event.code, "class": event.fault.name(), "message": event.message,
                }),
            )?;
        }
        for change in &news.incidents {
            push(&mut lines, &change.to_json(layout))?;
        }
        for job in &news.jobs {
            push(&mut lines, &job.to_json()?)?;
        }
        Ok(lines)
    }
}

fn push(lines: &mut Vec<u8>, line: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *lines, line)?;
    lines.push(b'\n');
    Ok(())
}

export!(sink: Jsonl);
