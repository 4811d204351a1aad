//! Fills batches from the store: with the latest values, or with all that is new.

use crate::bindings::sink::{Batch, Layout};
use crate::interfaces::types;
use accelmon_core::clock::WallClock;
use accelmon_core::store::{Device, DeviceData, Series};
use accelmon_core::watch::Retention;
use accelmon_core::{DeviceIndex, FieldId, Moment, Node, Value, catalog};
use std::sync::Arc;
use std::time::Duration;

/// What Prometheus and InfluxDB take well in one request.
const MAX_BATCH_SAMPLES: usize = 5000;

/// The devices and fields of one revision of the node.
#[derive(Default)]
pub struct Selection {
    pub revision: u64,
    /// The holder of the node's own fields may come last.
    devices: Vec<Arc<Device>>,
    fields: Vec<FieldId>,
}

/// How far each series has been encoded. A slow read's sample arrives late, so each series has its own cursor.
pub struct Cursors {
    start: Moment,
    /// By [`slot`], then field.
    reached: Vec<Vec<Moment>>,
    /// Set for a recording, which takes every sample of these and nothing else. Both are sorted.
    only: Option<(Vec<DeviceIndex>, Vec<FieldId>)>,
}

/// What a batch of new samples covers.
#[derive(Default)]
pub struct BatchExtent {
    ends: Vec<(DeviceIndex, FieldId, Moment)>,
    /// The series at which to go on, if the batch was full.
    pub rest: Option<usize>,
}

impl Cursors {
    pub fn starting_at(start: Moment) -> Self {
        Self { start, reached: Vec::new(), only: None }
    }

    /// Takes nothing until [`Cursors::restart_at`].
    pub fn for_recording(mut devices: Vec<DeviceIndex>, mut fields: Vec<FieldId>) -> Self {
        devices.push(DeviceIndex::NODE);
        devices.sort_unstable();
        fields.sort_unstable();
        Self { only: Some((devices, fields)), ..Self::starting_at(Moment::NEVER) }
    }

    pub fn restart_at(&mut self, start: Moment) {
        self.start = start;
        self.reached.clear();
    }

    fn get(&self, device: DeviceIndex, field: FieldId) -> Moment {
        self.reached.get(slot(device)).and_then(|fields| fields.get(field.index())).copied().unwrap_or(self.start)
    }

    pub fn advance(&mut self, extent: &BatchExtent) {
        for &(device, field, end) in &extent.ends {
            self.reached.resize(self.reached.len().max(slot(device) + 1), Vec::new());
            let fields = &mut self.reached[slot(device)];
            fields.resize(fields.len().max(field.index() + 1), self.start);
            fields[field.index()] = end;
        }
    }

    fn wants(&self, device: DeviceIndex, field: FieldId) -> bool {
        self.only
            .as_ref()
            .is_none_or(|(devices, fields)| devices.binary_search(&device).and(fields.binary_search(&field)).is_ok())
    }
}

/// The node comes first, since its index is the highest that there is.
fn slot(holder: DeviceIndex) -> usize {
    holder.0.wrapping_add(1) as usize
}

impl Selection {
    /// `wanted` holds fields and families; `None` stands for all.
    pub fn new(node: &Node, wanted: Option<&[String]>, with_node: bool) -> (Self, Layout) {
        // The revision is read first, so that a change meanwhile at worst causes one more layout.
        let revision = node.revision();
        let mut devices = node.devices().to_vec();
        let table = node.fields();
        let wanted: Option<Vec<_>> = wanted
            .map(|names| names.iter().flat_map(|name| table.select(name.trim_end_matches('?'))).flatten().collect());
        let mut fields: Vec<_> = table.listed().collect();
        fields.retain(|(id, field)| {
            wanted.as_ref().is_none_or(|ids| ids.contains(id)) && (with_node || !field.is_of_node())
        });
        let mut layout = Layout {
            devices: devices.iter().map(|device| types::device(device)).collect(),
            fields: fields.iter().map(|(_, field)| types::field(field)).collect(),
        };
        if fields.iter().any(|(_, field)| field.is_of_node()) {
            layout.devices.push(types::node(layout.devices.iter().any(|device| device.simulated)));
            devices.push(node.own().clone());
        }
        (Self { revision, devices, fields: fields.iter().map(|(id, _)| *id).collect() }, layout)
    }

    pub fn latest(&self, layout: Option<Layout>, now: Moment) -> Batch {
        let clock = WallClock::now();
        // Read device by device, so that each is locked once and its values belong together.
        let mut by_field = vec![Vec::new(); self.fields.len()];
        for (position, device) in self.devices.iter().enumerate() {
            let data = device.lock();
            for (rows, &field) in by_field.iter_mut().zip(&self.fields) {
                if let Ok(sample) = data.latest(field, now) {
                    if rows.is_empty() {
                        rows.reserve(self.devices.len());
                    }
                    rows.push((position, sample));
                }
            }
        }
        let mut batch = Batch::with_capacity(layout, by_field.iter().map(Vec::len).sum());
        for (field, rows) in by_field.into_iter().enumerate() {
            for (device, sample) in rows {
                batch.push(device, field, clock.unix_seconds(sample.at), sample.value);
            }
        }
        batch
    }

    /// The samples past the cursors and up to `until`, beginning with the series numbered `first`.
    pub fn new_samples(
        &self,
        layout: Option<Layout>,
        cursors: &Cursors,
        first: usize,
        until: Moment,
    ) -> (Batch, BatchExtent) {
        let clock = WallClock::now();
        let mut batch = Batch::with_capacity(layout, 0);
        let mut extent = BatchExtent::default();
        for series in first..self.fields.len() * self.devices.len() {
            let position = series / self.devices.len();
            let row = series % self.devices.len();
            let device = &self.devices[row];
            let field = self.fields[position];
            if !cursors.wants(device.index, field) {
                continue;
            }
            let data = device.lock();
            let mut end = None;
            let cursor = cursors.get(device.index, field);
            let period = data.series(field).and_then(Series::configured_period).filter(|_| cursors.only.is_none());
            let samples = samples_after(&data, field, cursor, until, period);
            for (at, value) in samples.take(MAX_BATCH_SAMPLES - batch.values.len()) {
                batch.push(row, position, clock.unix_seconds(at), value);
                end = Some(at);
            }
            if let Some(end) = end {
                extent.ends.push((device.index, field, end));
            }
            if batch.values.len() == MAX_BATCH_SAMPLES {
                extent.rest = Some(series);
                break;
            }
        }
        (batch, extent)
    }
}

/// With a `period`, only the first sample of each period is taken. The others were read for somebody's faster watch.
fn samples_after(
    data: &DeviceData,
    field: FieldId,
    cursor: Moment,
    until: Moment,
    period: Option<Duration>,
) -> impl Iterator<Item = (Moment, Value)> {
    let stored = data
        .series(field)
        .into_iter()
        .flat_map(move |series| series.history(cursor + Duration::from_micros(1), Retention::ALL, until));
    let mut last = cursor;
    let stored = stored.filter(move |&(at, _)| {
        let is_due = field == catalog::UP || period.is_none_or(|period| at >= last.next_tick(period));
        if is_due {
            last = at;
        }
        is_due
    });
    // Text has no history, and `up` only that of its changes, so each adds its present value.
    let present = data.latest(field, until).ok().filter(|sample| sample.at > cursor && sample.at <= until);
    let present = present.filter(|sample| field == catalog::UP || sample.value.number().is_none());
    let stored = stored.take_while(move |&(at, _)| at < until).map(|(at, number)| (at, Value::Number(number)));
    stored.chain(present.map(|sample| (sample.at, sample.value)))
}

impl Batch {
    fn with_capacity(layout: Option<Layout>, rows: usize) -> Self {
        Self {
            layout,
            devices: Vec::with_capacity(rows),
            fields: Vec::with_capacity(rows),
            times: Vec::with_capacity(rows),
            values: Vec::with_capacity(rows),
            texts: Vec::new(),
        }
    }

    /// `device` and `field` are positions in the layout.
    fn push(&mut self, device: usize, field: usize, time: f64, value: Value) {
        self.devices.push(device as u32);
        self.fields.push(field as u32);
        self.times.push(time);
        self.values.push(match value {
            Value::Number(number) => number,
            Value::Text(text) => {
                self.texts.push(text.to_string());
                (self.texts.len() - 1) as f64
            }
        });
    }
}
