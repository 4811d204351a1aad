//! One device's running figures during a recording, in constant memory.

use super::summary::{DeviceSummary, FieldSummary};
use accelmon_core::field::FieldTable;
use accelmon_core::store::Device;
use accelmon_core::usage::{Accumulator, EnergyMeter, SampleCursor};
use accelmon_core::{FieldId, Moment, catalog};
use std::sync::Arc;
use std::time::Duration;

/// The smallest step of a `Moment`. It leaves out a stretch's two ends, whose samples are not written either.
const INSTANT: Duration = Duration::from_micros(1);

pub struct DeviceFigures {
    device: Arc<Device>,
    /// How often the recording samples.
    period: Duration,
    recorded: Vec<FieldFigures>,
    /// Power is sampled for the energy even if it is not recorded, so it shows missed ticks in any case.
    power: FieldFigures,
    energy: EnergyMeter,
}

struct FieldFigures {
    field: FieldId,
    cursor: SampleCursor,
    values: Accumulator,
    /// How many samples there should have been.
    ticks: u64,
}

impl FieldFigures {
    fn new(field: FieldId) -> Self {
        Self { field, cursor: SampleCursor::default(), values: Accumulator::default(), ticks: 0 }
    }

    fn samples(&self) -> u64 {
        self.values.statistics().map_or(0, |statistics| statistics.samples)
    }
}

impl DeviceFigures {
    pub fn new(device: Arc<Device>, fields: &[FieldId], period: Duration) -> Self {
        Self {
            device,
            period,
            recorded: fields.iter().copied().map(FieldFigures::new).collect(),
            power: FieldFigures::new(catalog::POWER),
            energy: EnergyMeter::default(),
        }
    }

    pub fn begin_stretch(&mut self, at: Moment) {
        for figures in self.recorded.iter_mut().chain([&mut self.power]) {
            figures.cursor = SampleCursor::starting_at(at + INSTANT);
        }
        self.energy.begin(at);
    }

    pub fn catch_up(&mut self, until: Moment) {
        self.energy.catch_up(&self.device, self.period, until);
        let data = self.device.lock();
        for figures in self.recorded.iter_mut().chain([&mut self.power]) {
            for (_, value) in figures.cursor.take(&data, figures.field, until - INSTANT) {
                figures.values.add(value);
            }
        }
    }

    pub fn end_stretch(&mut self, since: Moment, until: Moment) {
        self.energy.end(self.period, until);
        let data = self.device.lock();
        for figures in self.recorded.iter_mut().chain([&mut self.power]) {
            if let Some(period) = data.series(figures.field).and_then(|series| series.period()) {
                figures.ticks += until.since(since).div_duration_f64(period) as u64;
            }
        }
    }

    pub fn summarise(&self, table: &FieldTable) -> DeviceSummary {
        let fields = self.recorded.iter().filter_map(|figures| {
            let field = table.get(figures.field)?;
            let statistics = figures.values.statistics()?;
            Some(FieldSummary {
                name: field.name.clone(),
                unit: field.unit.clone(),
                min: statistics.min,
                mean: statistics.mean,
                max: statistics.max,
                samples: statistics.samples,
            })
        });
        // A field that the device cannot give is no missed tick, so the field with the most samples counts.
        let counts = self.recorded.iter().chain([&self.power]).map(|figures| (figures.samples(), figures.ticks));
        let (samples, ticks) = counts.max().unwrap_or_default();
        let identity = self.device.identity();
        DeviceSummary {
            index: self.device.index,
            id: identity.id.clone(),
            simulated: identity.info.simulated,
            ticks,
            missed_ticks: ticks.saturating_sub(samples),
            energy_joules: self.energy.energy().map(|energy| energy.joules),
            fields: fields.collect(),
        }
    }
}
