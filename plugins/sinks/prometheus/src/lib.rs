//! The native metrics, in Prometheus' text format.

use accelmon_exposition::native::{self, Family};
use accelmon_exposition::{Label, static_labels, text};
use accelmon_sdk::sink::{Batch, Description, Layout};
use accelmon_sdk::{FieldKind, Result, Sink, delivery, export};
use std::collections::BTreeMap;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Prometheus {
    labels: BTreeMap<String, String>,
    fields: Vec<String>,
    #[serde(skip)]
    statics: Vec<Label>,
    #[serde(skip)]
    prepared: Prepared,
}

/// All the text that depends only on the layout.
#[derive(Default)]
struct Prepared {
    /// `accel_info`, whole.
    info: String,
    /// The labels of the node, and of each device.
    node: String,
    devices: Vec<String>,
    fields: Vec<PreparedField>,
    last_size: usize,
}

struct PreparedField {
    /// The position of the first field of its family.
    family: usize,
    header: String,
    /// What stands before and after the device's labels.
    opening: String,
    closing: String,
    is_text: bool,
}

impl Sink for Prometheus {
    fn describe(&mut self) -> Result<Description> {
        delivery::node_samples();
        self.statics = static_labels(&self.labels, native::LABELS)?;
        let description = Description::new("Native metrics for Prometheus", text::CONTENT_TYPE);
        Ok(Description { fields: self.fields.clone(), ..description })
    }

    fn layout_changed(&mut self, layout: &Layout) {
        let node = text::labels(&self.statics);
        let devices = layout
            .accelerators()
            .iter()
            .map(|device| text::labels(&native::device_labels(device))[1..].to_owned() + &node);
        let mut fields: Vec<PreparedField> = Vec::new();
        for (position, field) in layout.fields.iter().enumerate() {
            let name = native::name(field);
            let is_text = field.kind == FieldKind::Text;
            let continues = position > 0 && layout.fields[position - 1].family == field.family;
            fields.push(PreparedField {
                family: if continues { fields[position - 1].family } else { position },
                header: text::header(&name, field.kind, &field.help),
                opening: name + "{",
                closing: text::labels(&native::field_labels(field, &self.statics)) + if is_text { "" } else { "} " },
                is_text,
            });
        }
        self.prepared = Prepared { devices: devices.collect(), node, fields, ..Prepared::default() };
        let mut info = String::new();
        self.prepared.push(&mut info, &native::info(layout.accelerators()));
        self.prepared.info = info;
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        let prepared = &mut self.prepared;
        let mut page = String::with_capacity(prepared.last_size + prepared.last_size / 16);
        page.push_str(&prepared.info);
        let mut family = usize::MAX;
        for ((&device, &field), &value) in batch.devices.iter().zip(&batch.fields).zip(&batch.values) {
            let field = &prepared.fields[field as usize];
            if field.family != family {
                family = field.family;
                page.push_str(&field.header);
            }
            page.push_str(&field.opening);
            match prepared.devices.get(device as usize) {
                Some(labels) => {
                    page.push_str(labels);
                    page.push_str(&field.closing);
                }
                // The node's own fields have no device's labels to come before the first comma.
                None => page.push_str([prepared.node.as_str(), &field.closing].concat().trim_start_matches(',')),
            }
            if field.is_text {
                page.extend([&text::label("value", &batch.texts[value as usize]), "} 1\n"]);
            } else {
                text::push_value(&mut page, value);
            }
        }
        for family in &native::status(layout.accelerators().len(), &self.statics) {
            prepared.push(&mut page, family);
        }
        prepared.last_size = page.len();
        Ok(page.into_bytes())
    }
}

impl Prepared {
    fn push(&self, page: &mut String, family: &Family) {
        let series = family.series.iter().map(|series| {
            let common = series.device.map_or(&self.node, |index| &self.devices[index as usize]);
            ([common.as_str(), &text::labels(&series.labels)].concat(), series.value)
        });
        text::push_family(page, &family.name, family.kind, &family.help, series);
    }
}

export!(sink: Prometheus);
