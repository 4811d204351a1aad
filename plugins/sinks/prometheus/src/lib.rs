//! The native metrics, in Prometheus' text format.

mod health;
mod text;

use accelmon_sdk::sink::{Batch, Description, Layout};
use accelmon_sdk::{Device, FieldKind, Result, Sink, daemon, export};

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Prometheus {
    #[serde(skip)]
    prepared: Prepared,
}

/// All the text that depends only on the layout.
#[derive(Default)]
struct Prepared {
    /// `accel_info`, whole.
    info: String,
    /// Each device's labels.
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
        Ok(Description::new("Native metrics for Prometheus", "text/plain; version=0.0.4; charset=utf-8"))
    }

    fn layout_changed(&mut self, layout: &Layout) {
        let devices: Vec<_> = layout.devices.iter().map(device_labels).collect();
        let mut info = text::header("accel_info", FieldKind::Gauge, "What the device is. The value is always 1.");
        for (device, labels) in layout.devices.iter().zip(&devices) {
            info.extend(["accel_info{", labels, &info_labels(device), "} 1\n"]);
        }
        let mut fields: Vec<PreparedField> = Vec::new();
        for (position, field) in layout.fields.iter().enumerate() {
            let name = text::name("accel", &field.family, &field.unit, field.kind);
            let continues = position > 0 && layout.fields[position - 1].family == field.family;
            let is_text = field.kind == FieldKind::Text;
            fields.push(PreparedField {
                family: if continues { fields[position - 1].family } else { position },
                header: text::header(&name, field.kind, &field.help),
                opening: name + "{",
                closing: text::labels(&field.labels) + if is_text { "" } else { "} " },
                is_text,
            });
        }
        self.prepared = Prepared { info, devices, fields, last_size: 0 };
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        let prepared = &mut self.prepared;
        let mut page = String::with_capacity(prepared.last_size + prepared.last_size / 16);
        if !layout.devices.is_empty() {
            page.push_str(&prepared.info);
        }
        let mut family = usize::MAX;
        for ((&device, &field), &value) in batch.devices.iter().zip(&batch.fields).zip(&batch.values) {
            let field = &prepared.fields[field as usize];
            if std::mem::replace(&mut family, field.family) != field.family {
                page.push_str(&field.header);
            }
            page.push_str(&field.opening);
            page.push_str(&prepared.devices[device as usize]);
            page.push_str(&field.closing);
            if field.is_text {
                page.extend([&text::label("value", &batch.texts[value as usize]), "} 1\n"]);
            } else {
                text::push_value(&mut page, value);
            }
        }
        health::push(&mut page, &prepared.devices);
        daemon::metrics().iter().for_each(|metric| push_daemon_metric(&mut page, metric));
        prepared.last_size = page.len();
        Ok(page.into_bytes())
    }
}

fn device_labels(device: &Device) -> String {
    ["device=\"", itoa::Buffer::new().format(device.index), "\"", &text::label("uuid", &device.id)].concat()
}

fn info_labels(device: &Device) -> String {
    let parent = device.parent.map(|parent| parent.to_string());
    let labels = [
        ("vendor", Some(device.vendor.as_str())),
        ("model", Some(&device.model)),
        ("pci_address", device.pci_address.as_deref()),
        ("driver", device.attribute("driver")),
        ("driver_version", device.attribute("driver_version")),
        ("parent", parent.as_deref()),
        ("simulated", device.simulated.then_some("true")),
    ];
    labels.into_iter().filter_map(|(name, value)| Some(text::label(name, value?))).collect()
}

fn push_daemon_metric(page: &mut String, metric: &daemon::Metric) {
    let name = text::name("accelmon", &metric.name, &metric.unit, metric.kind);
    let readings = metric.readings.iter().map(|reading| (text::labels(&reading.labels), reading.value));
    text::push_family(page, &name, metric.kind, &metric.help, readings);
}

export!(sink: Prometheus);
