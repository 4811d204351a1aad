//! Export formats.

use crate::bindings::sink::exports::accelmon::plugin::sink::Guest;
pub use crate::bindings::sink::exports::accelmon::plugin::sink::{Batch, Description, Layout};
use crate::bindings::{Glue, start, with_plugin};
use crate::{About, Device, Field, FieldKind, Result};
use std::cell::RefCell;

pub trait Sink {
    /// Runs first in every instance. An error keeps the plugin from loading.
    fn describe(&mut self) -> Result<Description>;

    /// Runs before the first batch and whenever devices or fields change: the place to prepare names and labels.
    fn layout_changed(&mut self, _layout: &Layout) {}

    /// The bytes that open a file.
    fn begin(&mut self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>>;

    /// The bytes that close a file.
    fn end(&mut self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

impl Description {
    /// A sink of every field.
    pub fn new(summary: &str, content_type: &str) -> Self {
        Self {
            about: About::new(summary),
            content_type: content_type.into(),
            headers: Vec::new(),
            final_statuses: Vec::new(),
            fields: Vec::new(),
        }
    }
}

/// One row of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub device: &'a Device,
    pub field: &'a Field,
    pub time: f64,
    pub value: Value<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Number(f64),
    Text(&'a str),
}

impl serde::Serialize for Value<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Number(number) => serializer.serialize_f64(number),
            Self::Text(text) => serializer.serialize_str(text),
        }
    }
}

impl Layout {
    /// Every device and field of the node, for tests.
    #[cfg(not(target_family = "wasm"))]
    pub fn of_node() -> Self {
        Self { devices: crate::smi::devices(), fields: crate::smi::fields() }
    }
}

impl Batch {
    /// The latest values of a layout's fields, for tests.
    #[cfg(not(target_family = "wasm"))]
    pub fn latest(layout: &Layout) -> Self {
        let mut batch = Self {
            layout: None,
            devices: Vec::new(),
            fields: Vec::new(),
            times: Vec::new(),
            values: Vec::new(),
            texts: Vec::new(),
        };
        for (position, field) in (0..).zip(&layout.fields) {
            for (row, device) in (0..).zip(&layout.devices) {
                let sample = if let Ok(text) = crate::smi::latest_text(device.index, &field.name) {
                    // The value of a text field is its position in `texts`.
                    let value = batch.texts.len() as f64;
                    batch.texts.push(text);
                    crate::smi::Sample { time: 0.0, value }
                } else if let Ok(sample) = crate::smi::latest(device.index, &field.name) {
                    sample
                } else {
                    continue;
                };
                batch.devices.push(row);
                batch.fields.push(position);
                batch.times.push(sample.time);
                batch.values.push(sample.value);
            }
        }
        batch
    }

    pub fn samples<'a>(&'a self, layout: &'a Layout) -> impl Iterator<Item = Sample<'a>> {
        (0..self.values.len()).map(|row| self.sample(layout, row))
    }

    /// The row numbers in order of time, as a file reads best.
    pub fn rows_by_time(&self) -> Vec<usize> {
        let mut rows: Vec<_> = (0..self.values.len()).collect();
        rows.sort_by(|&a, &b| self.times[a].total_cmp(&self.times[b]));
        rows
    }

    /// The rows of each series in turn.
    pub fn series(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let key = (self.devices.get(start)?, self.fields[start]);
            let length = self.devices[start..]
                .iter()
                .zip(&self.fields[start..])
                .take_while(|&(device, &field)| (device, field) == key)
                .count();
            start += length;
            Some(start - length..start)
        })
    }

    pub fn sample<'a>(&'a self, layout: &'a Layout, row: usize) -> Sample<'a> {
        let field = &layout.fields[self.fields[row] as usize];
        let value = match field.kind {
            FieldKind::Text => Value::Text(&self.texts[self.values[row] as usize]),
            _ => Value::Number(self.values[row]),
        };
        Sample { device: &layout.devices[self.devices[row] as usize], field, time: self.times[row], value }
    }
}

thread_local! {
    static LAYOUT: RefCell<Layout> = const { RefCell::new(Layout { devices: Vec::new(), fields: Vec::new() }) };
}

#[doc(hidden)]
pub struct Exported<G>(G);

impl<G: Glue<Plugin: Sink>> Guest for Exported<G> {
    fn start(config: String) -> Result<Description, String> {
        start::<G, _>(&config, Sink::describe, |description| &mut description.about)
    }

    fn begin() -> Result<Vec<u8>, String> {
        with_plugin::<G, _>(Sink::begin).map_err(|error| error.to_string())
    }

    fn encode(mut batch: Batch) -> Result<Vec<u8>, String> {
        with_plugin::<G, _>(|plugin| {
            if let Some(layout) = batch.layout.take() {
                plugin.layout_changed(&layout);
                LAYOUT.set(layout);
            }
            LAYOUT.with_borrow(|layout| plugin.encode(layout, &batch)).map_err(|error| error.to_string())
        })
    }

    fn end() -> Result<Vec<u8>, String> {
        with_plugin::<G, _>(Sink::end).map_err(|error| error.to_string())
    }
}

impl Layout {
    /// The device that an event or incident is about, if there is one.
    pub fn device(&self, index: Option<u32>) -> Option<&Device> {
        self.accelerators().get(index? as usize)
    }

    /// The devices without the entry that stands for the node.
    pub fn accelerators(&self) -> &[Device] {
        &self.devices[..self.devices.partition_point(|device| !device.is_node())]
    }
}

impl crate::delivery::IncidentChange {
    /// Its `type` is `incident_opened`, `incident_changed` or `incident_closed`.
    pub fn to_json(&self, layout: &Layout) -> serde_json::Value {
        let incident = &self.incident;
        let (kind, time) = match (self.closed, &self.previous_severity) {
            (Some(time), _) => ("incident_closed", time),
            (None, Some(_)) => ("incident_changed", crate::daemon::read_clocks().unix),
            (None, None) => ("incident_opened", incident.opened),
        };
        serde_json::json!({
            "type": kind, "time": time, "id": incident.id as u64, "check": incident.check, "severity": incident.severity,
            "device": incident.device, "uuid": layout.device(incident.device).map(|device| &device.id),
            "lasting": incident.lasting, "reason": incident.reason, "action": incident.action, "opened": incident.opened,
        })
    }
}

impl crate::delivery::JobReport {
    pub fn to_json(&self) -> Result<serde_json::Value> {
        let report: serde_json::Value = serde_json::from_str(&self.json)?;
        Ok(serde_json::json!({ "type": "job", "time": self.ended, "id": self.id, "report": report }))
    }
}
