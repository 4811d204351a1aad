//! A dialect's table, fitted to the fields that exist. In a table, `*` stands for each ending that some field has.

use crate::table::{Dialect, Metric, Source};
use accelmon_exposition::{label, text};
use accelmon_sdk::Field;

pub struct Row {
    pub metric: Metric,
    pub name: String,
    pub header: String,
    pub labels: String,
    /// Where each of its fields is in the layout.
    pub inputs: Vec<Option<usize>>,
}

pub fn fit(dialect: &Dialect, fields: &[Field], prefix: &str) -> Vec<Row> {
    let position = |name: &str| fields.iter().position(|field| field.name == name);
    let mut rows = Vec::new();
    for metric in dialect.metrics {
        let endings = match metric.fields().next().and_then(|first| first.strip_suffix('*')) {
            Some(stem) => fields.iter().filter_map(|field| field.name.strip_prefix(stem)).collect(),
            None => vec![""],
        };
        // A label takes only numbers, which keeps `fabric_read_*` from the rates derived from it.
        for ending in endings
            .into_iter()
            .filter(|ending| metric.labels.is_empty() || ending.bytes().all(|byte| byte.is_ascii_digit()))
        {
            let inputs: Vec<_> = metric.fields().map(|name| position(&name.replace('*', ending))).collect();
            let Some(field) = inputs.iter().flatten().next().map(|&input| &fields[input]) else { continue };
            let name = prefix.to_owned() + &metric.name.replace('*', ending);
            let help = match metric.source {
                Source::Healthy => "1, unless the device is down or has an open failure.".into(),
                Source::LastXid => "The number of the last Xid error.".into(),
                Source::Cards => "The number of devices.".into(),
                _ => format!("From accelmon's {}.", field.family),
            };
            let labels: Vec<_> =
                metric.labels.iter().map(|(name, value)| label(name, value.replace('*', ending))).collect();
            rows.push(Row {
                metric: *metric,
                header: text::header(&name, metric.kind, &help),
                name,
                labels: text::labels(&labels),
                inputs,
            });
        }
    }
    rows
}

/// What to ask the host for. None of it has to exist.
pub fn wanted_fields(dialect: &Dialect, all: &[Field]) -> Vec<String> {
    let names = dialect.metrics.iter().flat_map(Metric::fields).flat_map(|name| match name.strip_suffix('*') {
        Some(stem) => all.iter().map(|field| field.name.as_str()).filter(|name| name.starts_with(stem)).collect(),
        None => vec![name],
    });
    names.map(|name| format!("{name}?")).collect()
}
