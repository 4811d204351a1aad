//! The native metrics, by version 1 of Prometheus' remote write: protobuf, compressed with Snappy.

use accelmon_exposition::native;
use accelmon_exposition::{Label, label, static_labels};
use accelmon_sdk::sink::{Batch, Description, Layout, Value};
use accelmon_sdk::{Field, FieldKind, Result, Sink, daemon, delivery, export, smi};
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};
use std::collections::{BTreeMap, BTreeSet};

/// Metrics that are not fields, such as health, are sent at most this often, so only with the first batch of a period.
const STATUS_GAP_MILLIS: i64 = 900;
/// Tells Prometheus that a series has ended, which it would otherwise go on showing.
const STALE_MARKER: f64 = f64::from_bits(0x7ff0_0000_0000_0002);
/// How long Prometheus shows a series after its last sample. An older marker is useless, and may be refused.
const LOOKBACK_MILLIS: i64 = 300_000;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RemoteWrite {
    labels: BTreeMap<String, String>,
    fields: Vec<String>,
    #[serde(skip)]
    statics: Vec<Label>,
    /// The layout's fields in its order, then former ones whose series have yet to end. Each has its series by device.
    #[serde(skip)]
    series: Vec<(Field, Vec<Series>)>,
    #[serde(skip)]
    status_sent: i64,
    /// The encoded labels of what was sent then.
    #[serde(skip)]
    status_series: BTreeSet<Vec<u8>>,
    #[serde(skip)]
    message: Vec<u8>,
    #[serde(skip)]
    compressor: Option<snap::raw::Encoder>,
}

#[derive(Clone, Default)]
struct Series {
    device: u32,
    /// Encoded.
    labels: Vec<u8>,
    /// Whether `labels` were made from the present layout.
    labelled: bool,
    last_millis: i64,
    /// Whether the last thing sent was a value.
    open: bool,
}

impl Series {
    /// The marker follows the last sample at once, so that no sample still on its way can come before it.
    fn end(&mut self, message: &mut Vec<u8>, now: i64) {
        let was_open = self.open;
        self.open = false;
        if was_open && now - self.last_millis < LOOKBACK_MILLIS {
            self.last_millis += 1;
            push_lone_sample(message, &self.labels, STALE_MARKER, self.last_millis);
        }
    }
}

#[derive(prost::Message)]
struct WireLabel {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

impl Sink for RemoteWrite {
    fn describe(&mut self) -> Result<Description> {
        delivery::push_only();
        delivery::node_samples();
        // A scrape would add these, and without them every node would write to the same series.
        self.labels.entry("instance".into()).or_insert_with(daemon::hostname);
        self.labels.entry("job".into()).or_insert("accelmon".into());
        self.statics = static_labels(&self.labels, native::LABELS)?;
        Ok(Description {
            headers: vec![label("content-encoding", "snappy"), label("x-prometheus-remote-write-version", "0.1.0")],
            final_statuses: (400..500).filter(|&status| status != 429).collect(),
            fields: self.fields.clone(),
            ..Description::new("Pushes the native metrics by Prometheus' remote write", "application/x-protobuf")
        })
    }

    fn layout_changed(&mut self, layout: &Layout) {
        let mut former: BTreeMap<_, _> = self.series.drain(..).map(|entry| (entry.0.name.clone(), entry)).collect();
        for field in &layout.fields {
            let mut series = former.remove(&field.name).map(|(_, series)| series).unwrap_or_default();
            for series in &mut series {
                series.labelled = false;
            }
            self.series.push((field.clone(), series));
        }
        self.series.extend(former.into_values().filter(|(_, series)| series.iter().any(|series| series.open)));
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        let mut samples = Vec::new();
        let now = (daemon::read_clocks().unix * 1e3) as i64;
        self.message.clear();
        for rows in batch.series() {
            let first = batch.sample(layout, rows.start);
            let (_, known) = &mut self.series[batch.fields[rows.start] as usize];
            // The node's place in the layout moves when a device arrives, so its one series is kept in the first.
            let place = if first.device.is_node() { 0 } else { first.device.index as usize };
            known.resize(known.len().max(place + 1), Default::default());
            let series = &mut known[place];
            if !series.labelled || first.field.kind == FieldKind::Text {
                let mut own =
                    [native::device_labels(first.device), native::field_labels(first.field, &self.statics)].concat();
                if let Value::Text(text) = first.value {
                    own.push(label("value", text));
                }
                let labels = encode_labels(&native::name(first.field), own, &self.statics);
                if labels != series.labels {
                    series.end(&mut self.message, now);
                    *series = Series { labels, device: first.device.index, ..Series::default() };
                }
                series.labelled = true;
            }
            samples.clear();
            for row in rows {
                // A second sample in one millisecond would have the whole request refused.
                let millis = (batch.times[row] * 1e3) as i64;
                if millis != series.last_millis {
                    series.last_millis = millis;
                    series.open = true;
                    push_sample(
                        &mut samples,
                        if first.field.kind == FieldKind::Text { 1.0 } else { batch.values[row] },
                        millis,
                    );
                }
            }
            push_series(&mut self.message, &series.labels, &samples);
        }
        if now.abs_diff(self.status_sent) >= STATUS_GAP_MILLIS as u64 {
            self.status_sent = now;
            self.end_absent_readings(now);
            self.push_status(layout, now);
        }
        if self.message.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.compressor.get_or_insert_with(snap::raw::Encoder::new).compress_vec(&self.message)?)
    }
}

impl RemoteWrite {
    /// A batch only leaves absent readings out, so the host is asked about each series that has gone quiet.
    fn end_absent_readings(&mut self, now: i64) {
        for (field, known) in &mut self.series {
            for series in known {
                let absent = || match field.kind {
                    FieldKind::Text => smi::latest_text(series.device, &field.name).is_err(),
                    _ => smi::latest(series.device, &field.name).is_err(),
                };
                if series.open && now - series.last_millis > STATUS_GAP_MILLIS && absent() {
                    series.end(&mut self.message, now);
                }
            }
        }
    }

    fn push_status(&mut self, layout: &Layout, now: i64) {
        let devices = layout.accelerators();
        let mut ended = std::mem::take(&mut self.status_series);
        for family in native::status(devices.len(), &self.statics).into_iter().chain([native::info(devices)]) {
            for series in family.series {
                let device = series.device.map(|index| native::device_labels(&devices[index as usize]));
                let labels =
                    encode_labels(&family.name, [device.unwrap_or_default(), series.labels].concat(), &self.statics);
                push_lone_sample(&mut self.message, &labels, series.value, now);
                ended.remove(&labels);
                self.status_series.insert(labels);
            }
        }
        for labels in &ended {
            push_lone_sample(&mut self.message, labels, STALE_MARKER, now);
        }
    }
}

/// The `labels` of a `TimeSeries`, which must be sorted by name.
fn encode_labels(name: &str, mut labels: Vec<Label>, statics: &[Label]) -> Vec<u8> {
    labels.extend(statics.iter().cloned().chain([label("__name__", name)]));
    labels.sort();
    let mut encoded = Vec::new();
    for (name, value) in labels {
        prost::encoding::message::encode(1, &WireLabel { name, value }, &mut encoded);
    }
    encoded
}

/// One of a `TimeSeries`' `samples`. This is the hot path, so it builds no message.
fn push_sample(samples: &mut Vec<u8>, value: f64, millis: i64) {
    const SAMPLE: u8 = 2 << 3 | WireType::LengthDelimited as u8;
    const VALUE: u8 = 1 << 3 | WireType::SixtyFourBit as u8;
    const TIMESTAMP: u8 = 2 << 3 | WireType::Varint as u8;
    let mut bytes = [0; 22];
    let length = 10 + encoded_len_varint(millis as u64);
    bytes[..3].copy_from_slice(&[SAMPLE, length as u8, VALUE]);
    bytes[3..11].copy_from_slice(&value.to_le_bytes());
    bytes[11] = TIMESTAMP;
    encode_varint(millis as u64, &mut &mut bytes[12..]);
    samples.extend_from_slice(&bytes[..2 + length]);
}

fn push_series(message: &mut Vec<u8>, labels: &[u8], samples: &[u8]) {
    if !samples.is_empty() {
        encode_key(1, WireType::LengthDelimited, message);
        encode_varint((labels.len() + samples.len()) as u64, message);
        message.extend_from_slice(labels);
        message.extend_from_slice(samples);
    }
}

fn push_lone_sample(message: &mut Vec<u8>, labels: &[u8], value: f64, millis: i64) {
    let mut sample = Vec::new();
    push_sample(&mut sample, value, millis);
    push_series(message, labels, &sample);
}

export!(sink: RemoteWrite);
