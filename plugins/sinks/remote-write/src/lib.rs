//! The native metrics, by version 1 of Prometheus' remote write: protobuf, compressed with Snappy.

use accelmon_exposition::native;
use accelmon_exposition::{Label, label, static_labels};
use accelmon_sdk::sink::{Batch, Description, Layout, Value};
use accelmon_sdk::{FieldKind, Result, Sink, daemon, delivery, export};
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};
use std::collections::{BTreeMap, BTreeSet};

/// What is not a field goes with the first batch of a period, and not with the rest.
const STATUS_GAP_MILLIS: i64 = 900;
/// Tells Prometheus that a series has ended, which it would otherwise show for five more minutes.
const ENDED: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RemoteWrite {
    labels: BTreeMap<String, String>,
    fields: Vec<String>,
    #[serde(skip)]
    statics: Vec<Label>,
    /// Each series' encoded labels and last time, by field and then device. Filled in at first use.
    #[serde(skip)]
    series: Vec<Vec<(Vec<u8>, i64)>>,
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
        self.series = vec![Vec::new(); layout.fields.len()];
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        let mut samples = Vec::new();
        self.message.clear();
        for rows in batch.series() {
            let first = batch.sample(layout, rows.start);
            let known = &mut self.series[batch.fields[rows.start] as usize];
            known.resize(layout.devices.len(), Default::default());
            let (labels, last) = &mut known[batch.devices[rows.start] as usize];
            if labels.is_empty() || first.field.kind == FieldKind::Text {
                let mut own =
                    [native::device_labels(first.device), native::field_labels(first.field, &self.statics)].concat();
                own.extend(if let Value::Text(text) = first.value { Some(label("value", text)) } else { None });
                *labels = encode_labels(&native::name(first.field), own, &self.statics);
            }
            samples.clear();
            for row in rows {
                // A second sample in one millisecond would have the whole request refused.
                let millis = (batch.times[row] * 1e3) as i64;
                if std::mem::replace(last, millis) != millis {
                    push_sample(
                        &mut samples,
                        if first.field.kind == FieldKind::Text { 1.0 } else { batch.values[row] },
                        millis,
                    );
                }
            }
            push_series(&mut self.message, labels, &samples);
        }
        self.push_status(layout);
        if self.message.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.compressor.get_or_insert_with(snap::raw::Encoder::new).compress_vec(&self.message)?)
    }
}

impl RemoteWrite {
    fn push_status(&mut self, layout: &Layout) {
        let now = (daemon::read_clocks().unix * 1e3) as i64;
        if now.abs_diff(self.status_sent) < STATUS_GAP_MILLIS as u64 {
            return;
        }
        self.status_sent = now;
        let mut ended = std::mem::take(&mut self.status_series);
        for family in
            native::status(layout.devices.len(), &self.statics).into_iter().chain([native::info(&layout.devices)])
        {
            for series in family.series {
                let device = series.device.map(|index| native::device_labels(&layout.devices[index as usize]));
                let mut sample = Vec::new();
                push_sample(&mut sample, series.value, now);
                let labels =
                    encode_labels(&family.name, [device.unwrap_or_default(), series.labels].concat(), &self.statics);
                push_series(&mut self.message, &labels, &sample);
                ended.remove(&labels);
                self.status_series.insert(labels);
            }
        }
        let mut marker = Vec::new();
        push_sample(&mut marker, ENDED, now);
        ended.iter().for_each(|labels| push_series(&mut self.message, labels, &marker));
    }
}

/// The `labels` of a `TimeSeries`, which must be sorted by name.
fn encode_labels(name: &str, mut labels: Vec<Label>, statics: &[Label]) -> Vec<u8> {
    labels.extend(statics.iter().cloned().chain([label("__name__", name)]));
    labels.sort();
    let mut encoded = Vec::new();
    labels
        .into_iter()
        .for_each(|(name, value)| prost::encoding::message::encode(1, &WireLabel { name, value }, &mut encoded));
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

export!(sink: RemoteWrite);
