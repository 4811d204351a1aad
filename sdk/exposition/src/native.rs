//! The names and labels of the native metrics, which are the same whether they are scraped or pushed.

use crate::{Label, label};
use accelmon_sdk::{Device, Field, FieldKind, daemon, events, incidents, owners};
use std::collections::BTreeMap;

/// The labels that the native metrics have beside their fields' own.
pub const LABELS: &[&str] = &[
    "device",
    "uuid",
    "value",
    "vendor",
    "model",
    "pci_address",
    "driver",
    "driver_version",
    "parent",
    "simulated",
    "check",
    "severity",
    "kind",
    "code",
    "class",
    "plugin",
    "version",
    "plugin_api",
];

/// The label for each of an owner's facts. Some are renamed, since a scrape already adds `job`, `namespace`, `pod` and
/// `container` to describe the daemon itself.
const OWNER_LABELS: [(&str, &str); 6] = [
    ("job", "job_id"),
    ("user", "user"),
    ("partition", "partition"),
    ("namespace", "owner_namespace"),
    ("pod", "owner_pod"),
    ("container", "owner_container"),
];

/// A metric that is not a field.
pub struct Family {
    pub name: String,
    pub kind: FieldKind,
    pub help: String,
    pub series: Vec<Series>,
}

pub struct Series {
    /// It also has this device's labels.
    pub device: Option<u32>,
    pub labels: Vec<Label>,
    pub value: f64,
}

pub fn name(field: &Field) -> String {
    join("accel", &field.family, &field.unit, field.kind)
}

/// The node's own fields have none.
pub fn device_labels(device: &Device) -> Vec<Label> {
    if device.is_node() {
        return Vec::new();
    }
    vec![label("device", device.index.to_string()), label("uuid", &device.id)]
}

pub fn field_labels(field: &Field, statics: &[Label]) -> Vec<Label> {
    field.labels.iter().map(|(name, value)| label_without_clash(name, value, statics)).collect()
}

/// A label that clashes with one of the operator's is renamed as Prometheus would.
fn label_without_clash(name: &str, value: &str, statics: &[Label]) -> Label {
    let clashes = statics.iter().any(|(taken, _)| taken == name);
    if clashes { label(&format!("exported_{name}"), value) } else { label(name, value) }
}

pub fn info(devices: &[Device]) -> Family {
    let series = devices.iter().map(|device| {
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
        let labels =
            labels.into_iter().filter_map(|(name, value)| Some(label(name, value.filter(|text| !text.is_empty())?)));
        Series { device: Some(device.index), labels: labels.collect(), value: 1.0 }
    });
    gauge("accel_info", "What the device is. The value is always 1.", series.collect())
}

/// Health, checks' measurements, owners, event counts, and the daemon's figures about itself, as they are now.
pub fn status(devices: usize, statics: &[Label]) -> Vec<Family> {
    let open = incidents::current();
    let plain = |device, value: u8| Series { device, labels: Vec::new(), value: value.into() };
    let health = incidents::health();
    let statuses = (0..devices as u32).map(|device| plain(Some(device), health.of(device)));
    let mut by_subject = BTreeMap::<_, u32>::new();
    for incident in &open {
        *by_subject.entry((incident.device, &incident.check, &incident.severity)).or_default() += 1;
    }
    let by_subject = by_subject.into_iter().map(|((device, check, severity), count)| Series {
        device,
        labels: vec![label("check", check), label("severity", severity)],
        value: count.into(),
    });
    let counts = events::counts().into_iter().map(|count| {
        let code = count.code.map(|code| label("code", code.to_string()));
        let labels = [label("kind", count.kind)].into_iter().chain(code).chain([label("class", count.fault.name())]);
        Series { device: count.device, labels: labels.collect(), value: count.count }
    });
    let owners = owners::current().into_iter().map(|owner| {
        let labels =
            OWNER_LABELS.iter().filter_map(|(fact, name)| Some(label_without_clash(name, owner.fact(fact)?, statics)));
        Series { device: Some(owner.device), labels: labels.collect(), value: 1.0 }
    });
    let measurements = incidents::measurements().into_iter().map(|measured| {
        let labels = [("check", &measured.check), ("name", &measured.name), ("unit", &measured.unit)];
        let labels = labels.into_iter().filter(|(_, value)| !value.is_empty());
        let labels = labels.map(|(name, value)| label_without_clash(name, value, statics));
        Series { device: measured.device, labels: labels.collect(), value: measured.value }
    });
    let mut families = vec![
        gauge(
            "accel_owner_info",
            "A job or container that the device is given to. The value is always 1.",
            owners.collect(),
        ),
        gauge(
            "accel_health_status",
            "2 with an open failure, else 1 with an open warning, else 3 if something could not be checked, else 0.",
            statuses.collect(),
        ),
        gauge(
            "accelmon_health_status",
            "The same for the node with all of its devices.",
            vec![plain(None, health.node)],
        ),
        gauge("accel_incidents", "Open incidents.", by_subject.collect()),
        gauge("accel_check_measurement", "What a health check measured in its last round.", measurements.collect()),
        Family {
            kind: FieldKind::Counter,
            ..gauge("accel_events_total", "Events from the driver and the kernel log.", counts.collect())
        },
    ];
    families.extend(daemon::metrics().into_iter().map(|metric| {
        let series = metric.readings.into_iter().map(|reading| Series {
            device: None,
            labels: reading.labels.iter().map(|(name, value)| label_without_clash(name, value, statics)).collect(),
            value: reading.value,
        });
        Family {
            name: join("accelmon", &metric.name, &metric.unit, metric.kind),
            kind: metric.kind,
            help: metric.help,
            series: series.collect(),
        }
    }));
    // A device that arrived after the layout has no labels yet.
    for family in &mut families {
        family.series.retain(|series| series.device.is_none_or(|index| (index as usize) < devices));
    }
    families
}

fn gauge(name: &str, help: &str, series: Vec<Series>) -> Family {
    Family { name: name.into(), kind: FieldKind::Gauge, help: help.into(), series }
}

fn join(prefix: &str, family: &str, unit: &str, kind: FieldKind) -> String {
    let suffix = match kind {
        FieldKind::Gauge => "",
        FieldKind::Counter => "_total",
        FieldKind::Text => "_info",
    };
    [prefix, "_", family, if unit.is_empty() { "" } else { "_" }, unit, suffix].concat()
}
