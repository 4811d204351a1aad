//! OTLP over HTTP with protobuf: samples as metrics, and events and incidents as logs.

mod conventions;
mod wire;

use accelmon_sdk::delivery::{self, News};
use accelmon_sdk::events::FaultClass;
use accelmon_sdk::sink::{Batch, Description, Layout};
use accelmon_sdk::{FieldKind, Result, Sink, daemon, export, incidents, smi};
use conventions::Identity;
use prost::Message;
use std::collections::BTreeMap;
use wire::*;

const INFO: (i32, &str) = (9, "INFO");
const WARN: (i32, &str) = (13, "WARN");
const ERROR: (i32, &str) = (17, "ERROR");

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Otlp {
    /// Attributes of the resource.
    labels: BTreeMap<String, String>,
    fields: Vec<String>,
}

/// Encoded points by metric.
#[derive(Default)]
struct Metrics(BTreeMap<Identity, Vec<Vec<u8>>>);

impl Metrics {
    fn add(&mut self, metric: Identity, attributes: Vec<KeyValue>, samples: impl Iterator<Item = (f64, f64)>) {
        // Protobuf merges messages that follow each other, so a series' attributes are encoded only once.
        let shared = Point { attributes, ..Point::default() }.encode_to_vec();
        let point = |(time, value)| Point { time: nanos(time), value: Some(value), attributes: Vec::new() };
        self.0
            .entry(metric)
            .or_default()
            .extend(samples.map(|sample| [&point(sample).encode_to_vec()[..], &shared].concat()));
    }
}

impl Sink for Otlp {
    fn describe(&mut self) -> Result<Description> {
        delivery::push_only();
        delivery::node_samples();
        delivery::main_path("/v1/metrics");
        self.labels.entry("service.name".into()).or_insert("accelmon".into());
        self.labels.entry("host.name".into()).or_insert_with(daemon::hostname);
        Ok(Description {
            final_statuses: (400..600).filter(|status| ![429, 502, 503, 504].contains(status)).collect(),
            fields: self.fields.clone(),
            ..Description::new("Pushes metrics and events to an OpenTelemetry collector", "application/x-protobuf")
        })
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        let records = log_records(layout, &delivery::take_news());
        if !records.is_empty() {
            delivery::send_also("/v1/logs", &self.request(records))?;
        }
        let metrics = metrics(layout, batch).0.into_iter();
        let metrics = metrics
            .map(|((name, unit, instrument), points)| Metric::new(name, unit, instrument, points).encode_to_vec());
        Ok(self.request(metrics.collect()))
    }
}

impl Otlp {
    fn request(&self, items: Vec<Vec<u8>>) -> Vec<u8> {
        let resource =
            Some(Resource { attributes: self.labels.iter().map(|(key, value)| attribute(key, value)).collect() });
        let scope_items =
            (!items.is_empty()).then(|| ScopeItems { scope: Some(Scope { name: "accelmon".into() }), items });
        ExportRequest { resource_items: scope_items.is_some().then_some(ResourceItems { resource, scope_items }) }
            .encode_to_vec()
    }
}

fn metrics(layout: &Layout, batch: &Batch) -> Metrics {
    let mut metrics = Metrics::default();
    let statuses = incidents::health();
    for rows in batch.series() {
        let first = batch.sample(layout, rows.start);
        let index = first.device.index;
        let device = conventions::of_device(first.device, &layout.devices);
        let samples = rows.map(|row| (batch.times[row], batch.values[row]));
        if first.field.name == "memory_used"
            && let Ok(total) = smi::value(index, "memory_total")
            && total >= 1.0
        {
            let shares = samples.clone().map(|(time, used)| (time, used / total));
            metrics.add(("hw.gpu.memory.utilization".into(), "1".into(), Instrument::Gauge), device.clone(), shares);
        }
        if first.field.name == "up" {
            // A device that could not be checked is in none of these states.
            for (status, state) in [(0, "ok"), (1, "degraded"), (2, "failed")] {
                let current = |up: f64| if up > 0.0 { statuses.of(index) } else { 2 };
                let flags = samples.clone().map(|(time, up)| (time, f64::from(current(up) == status)));
                let attributes = [device.clone(), vec![attribute("hw.state", state)]].concat();
                metrics.add(("hw.status".into(), "1".into(), Instrument::UpDownCounter), attributes, flags);
            }
        } else if first.field.kind != FieldKind::Text {
            let (metric, own) = conventions::of_field(first.field);
            metrics.add(metric, [device, own].concat(), samples);
        }
    }
    let now = daemon::read_clocks().unix;
    for measured in incidents::measurements() {
        let device = layout.device(measured.device);
        let mut attributes = device.map(|device| conventions::of_device(device, &layout.devices)).unwrap_or_default();
        let own = [
            ("accel.check", &measured.check),
            ("accel.measurement.name", &measured.name),
            ("accel.measurement.unit", &measured.unit),
        ];
        attributes.extend(own.map(|(key, value)| attribute(key, value)));
        let metric = ("accel.check.measurement".into(), "1".into(), Instrument::Gauge);
        metrics.add(metric, attributes, std::iter::once((now, measured.value)));
    }
    metrics
}

fn log_records(layout: &Layout, news: &News) -> Vec<Vec<u8>> {
    let record =
        |name: &str, time, (severity_number, severity): (i32, &str), device, body: &str, own: Vec<KeyValue>| {
            let device =
                layout.device(device).map(|device| conventions::of_device(device, &layout.devices)).unwrap_or_default();
            let body = Some(Text { text: Some(body.into()) });
            let attributes = [device, own].concat();
            LogRecord {
                time: nanos(time),
                severity_number,
                severity_text: severity.into(),
                body,
                attributes,
                event_name: name.into(),
            }
            .encode_to_vec()
        };
    let events = news.events.iter().map(|event| {
        let severity = match event.fault {
            FaultClass::Hardware => ERROR,
            FaultClass::Notice => INFO,
            _ => WARN,
        };
        let code = event.code.map(|code| attribute("accel.event.code", code.to_string()));
        let own = [attribute("accel.event.kind", &event.kind), attribute("accel.event.class", event.fault.name())];
        record("accel.event", event.time, severity, event.device, &event.message, own.into_iter().chain(code).collect())
    });
    let incidents = news.incidents.iter().map(|change| {
        let incident = &change.incident;
        let (name, time, severity) = match change.closed {
            Some(time) => ("accel.incident.closed", time, INFO),
            None => ("accel.incident.opened", incident.opened, if incident.severity == "fail" { ERROR } else { WARN }),
        };
        let own = vec![
            attribute("accel.incident.id", (incident.id as u64).to_string()),
            attribute("accel.incident.check", &incident.check),
        ];
        record(name, time, severity, incident.device, &incident.reason, own)
    });
    events.chain(incidents).collect()
}

export!(sink: Otlp);
