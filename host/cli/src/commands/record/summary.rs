//! A recording's minima, means, maxima, energy and missed ticks, in constant memory.

use crate::output::{self, quantity};
use accelmon_core::field::FieldTable;
use accelmon_core::store::Device;
use accelmon_core::watch::Retention;
use accelmon_core::{DeviceIndex, FieldId, Moment, catalog};
use serde::Serialize;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// Nothing is known of the power in a longer gap, or in one of three periods if that is more.
const MAX_GAP: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct Summary {
    /// Without the pauses.
    pub seconds: f64,
    pub samples: u64,
    pub devices: Vec<DeviceSummary>,
}

#[derive(Serialize)]
pub struct DeviceSummary {
    index: DeviceIndex,
    id: String,
    simulated: bool,
    ticks: u64,
    /// Ticks that gave no sample: the sampler was late, or the device did not answer.
    missed_ticks: u64,
    /// Power, integrated over the time in which it was read.
    energy_joules: Option<f64>,
    fields: Vec<FieldSummary>,
}

#[derive(Serialize)]
struct FieldSummary {
    name: String,
    unit: String,
    min: f64,
    mean: f64,
    max: f64,
    samples: u64,
}

/// One device's running figures.
pub struct Tally {
    device: Arc<Device>,
    series: Vec<Series>,
    power: Series,
}

struct Series {
    field: FieldId,
    reached: Moment,
    /// The last value of this stretch.
    last: Option<f64>,
    count: u64,
    ticks: u64,
    sum: f64,
    min: f64,
    max: f64,
    integral: f64,
}

impl Series {
    fn new(field: FieldId) -> Self {
        let (last, count, ticks, sum, integral) = Default::default();
        Self {
            field,
            reached: Moment::DAWN,
            last,
            count,
            ticks,
            sum,
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
            integral,
        }
    }

    /// Adds the area up to `at`. At a stretch's ends, the nearest sample stands for the rest.
    fn integrate(&mut self, at: Moment, value: f64, period: Duration) {
        let gap = at.since(std::mem::replace(&mut self.reached, at));
        if gap <= MAX_GAP.max(3 * period) {
            self.integral += self.last.unwrap_or(value).midpoint(value) * gap.as_secs_f64();
        }
        self.last = Some(value);
    }
}

impl Tally {
    pub fn new(device: Arc<Device>, fields: &[FieldId]) -> Self {
        Self { device, series: fields.iter().copied().map(Series::new).collect(), power: Series::new(catalog::POWER) }
    }

    pub fn resume(&mut self, at: Moment) {
        self.series.iter_mut().chain([&mut self.power]).for_each(|series| (series.reached, series.last) = (at, None));
    }

    pub fn read(&mut self, until: Moment) {
        let data = self.device.lock();
        for series in self.series.iter_mut().chain([&mut self.power]) {
            let Some(stored) = data.series(series.field) else { continue };
            let samples = stored.history(Moment(series.reached.0 + 1), Retention::ALL, until);
            for (at, value) in samples.take_while(|&(at, _)| at < until) {
                series.count = series.count + 1;
                series.sum = series.sum + value;
                series.min = series.min.min(value);
                series.max = series.max.max(value);
                series.integrate(at, value, stored.period().unwrap_or_default());
            }
        }
    }

    pub fn end_stretch(&mut self, since: Moment, until: Moment) {
        let data = self.device.lock();
        for series in self.series.iter_mut().chain([&mut self.power]) {
            let Some(period) = data.series(series.field).and_then(|stored| stored.period()) else { continue };
            series.ticks += until.since(since).div_duration_f64(period) as u64;
            series.last.into_iter().for_each(|value| series.integrate(until, value, period));
        }
    }

    pub fn summarise(&self, table: &FieldTable) -> DeviceSummary {
        let fields = self.series.iter().filter(|series| series.count > 0).filter_map(|series| {
            let field = table.get(series.field)?;
            let &Series { min, max, sum, count, .. } = series;
            Some(FieldSummary {
                name: field.name.clone(),
                unit: field.unit.clone(),
                min,
                mean: sum / count as f64,
                max,
                samples: count,
            })
        });
        // A field that the device cannot give is no missed tick, so the fullest series counts.
        let fullest = self.series.iter().chain([&self.power]).max_by_key(|series| (series.count, series.ticks));
        let (ticks, count) = fullest.map_or((0, 0), |series| (series.ticks, series.count));
        let identity = self.device.identity();
        DeviceSummary {
            index: self.device.index,
            id: identity.id.clone(),
            simulated: identity.info.simulated,
            ticks,
            missed_ticks: ticks.saturating_sub(count),
            energy_joules: (self.power.count > 0).then_some(self.power.integral),
            fields: fields.collect(),
        }
    }
}

impl Summary {
    /// On stderr, since stdout is the command's.
    pub fn print(&self, file: &Path) {
        let name = |device: &DeviceSummary| format!("{}{}", device.index, if device.simulated { " (sim)" } else { "" });
        let rows = self.devices.iter().flat_map(|device| {
            let fields = device.fields.iter().map(move |field| {
                let figures = [field.min, field.mean, field.max].map(|value| quantity(value, &field.unit));
                [name(device), field.name.clone()].into_iter().chain(figures).collect()
            });
            let energy = device.energy_joules.map_or("(no power reading)".into(), |joules| quantity(joules, "joules"));
            let missed = format!("{} of {}", device.missed_ticks, device.ticks);
            let total = |what: &str, figure| {
                vec![name(device), what.into(), String::new(), String::new(), String::new(), figure]
            };
            fields.chain([total("energy", energy), total("missed ticks", missed)])
        });
        if !self.devices.is_empty() {
            output::note(&output::render_table(&["DEVICE", "FIELD", "MIN", "MEAN", "MAX", "TOTAL"], rows));
        }
        output::note(&format!("{} samples over {:.2} s are in {}", self.samples, self.seconds, file.display()));
    }
}
