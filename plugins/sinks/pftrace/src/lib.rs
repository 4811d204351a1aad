//! Perfetto counter tracks, named as omnitrace names them. A trace is a run of packets, so batches simply follow each other.

mod wire;

use accelmon_sdk::sink::{Batch, Description, Layout, Sample};
use accelmon_sdk::smi::{self, Absence};
use accelmon_sdk::{FieldKind, Result, Sink, daemon, delivery, export};
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use wire::*;

/// Any number will do, but another trace joined to this one should not have it.
const SEQUENCE: u32 = 0xacce;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Pftrace {
    fields: Vec<String>,
    /// The id and scale of each track that has been described, by device and field.
    #[serde(skip)]
    tracks: BTreeMap<(u32, u32), (u64, f64)>,
}

impl Sink for Pftrace {
    fn describe(&mut self) -> Result<Description> {
        delivery::node_samples();
        let description = Description::new("Counter tracks in Perfetto's trace format", "application/x-protobuf");
        Ok(Description { fields: self.fields.clone(), ..description })
    }

    fn layout_changed(&mut self, _: &Layout) {
        self.tracks.clear();
    }

    fn encode(&mut self, layout: &Layout, batch: &Batch) -> Result<Vec<u8>> {
        let clocks = daemon::read_clocks();
        let mut trace = Vec::new();
        let mut push =
            |packet: Packet| prost::encoding::message::encode(1, &Packet { sequence: SEQUENCE, ..packet }, &mut trace);
        if self.tracks.is_empty() && !batch.values.is_empty() {
            // Times are on the boot clock, as in other traces. This lets a viewer join one that uses another.
            let readings = [(REALTIME, clocks.unix), (MONOTONIC, clocks.monotonic), (BOOTTIME, clocks.since_boot)];
            let clocks = readings.map(|(id, seconds)| Clock { id, timestamp: nanos(seconds) }).into();
            push(Packet { clock_snapshot: Some(ClockSnapshot { clocks }), ..Packet::default() });
        }
        for rows in batch.series() {
            let first = batch.sample(layout, rows.start);
            if first.field.kind == FieldKind::Text {
                continue;
            }
            let &mut (track, scale) =
                self.tracks.entry((batch.devices[rows.start], batch.fields[rows.start])).or_insert_with(|| {
                    let (descriptor, scale) = describe_track(first);
                    let track = descriptor.uuid;
                    push(Packet { track_descriptor: Some(descriptor), ..Packet::default() });
                    (track, scale)
                });
            for row in rows {
                let timestamp = Some(nanos(batch.times[row] - clocks.unix + clocks.since_boot));
                let event = TrackEvent { r#type: COUNTER, track_uuid: track, value: Some(batch.values[row] * scale) };
                push(Packet { timestamp, track_event: Some(event), ..Packet::default() });
            }
        }
        Ok(trace)
    }
}

/// The track, and how many of its units make one of ours.
fn describe_track(Sample { device, field, .. }: Sample) -> (TrackDescriptor, f64) {
    let has_no_edge = || smi::latest(device.index, "temperature_edge") == Err(Absence::Unsupported);
    let (title, category) = match field.name.as_str() {
        "utilization" => ("Busy", "device_busy"),
        "power" => ("Power", "device_power"),
        "memory_used" => ("Memory Usage", "device_memory_usage"),
        name if name == "temperature_edge" || name == "temperature_junction" && has_no_edge() => {
            ("Temperature", "device_temp")
        }
        other => (other, "device"),
    };
    let (unit, scale) = match field.unit.as_str() {
        "ratio" => ("%", 100.0),
        "celsius" => ("deg C", 1.0),
        "bytes" => ("megabytes", 1e-6),
        other => (other, 1.0),
    };
    let name =
        if device.is_node() { format!("Node {title} (S)") } else { format!("GPU {title} [{}] (S)", device.index) };
    let mut uuid = DefaultHasher::new();
    (&device.id, &field.name).hash(&mut uuid);
    let counter = Some(CounterDescriptor {
        categories: [category].into_iter().chain(device.simulated.then_some("simulated")).map(Into::into).collect(),
        unit_name: unit.into(),
    });
    (TrackDescriptor { uuid: uuid.finish(), name, counter }, scale)
}

fn nanos(seconds: f64) -> u64 {
    (seconds * 1e6).round() as u64 * 1000
}

export!(sink: Pftrace);
