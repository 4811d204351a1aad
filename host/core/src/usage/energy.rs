//! A device's energy: the hardware's counter wherever it advances, and integrated power elsewhere.

use super::SampleCursor;
use crate::store::{Device, lifetime};
use crate::{Moment, catalog};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Energy {
    pub joules: f64,
    /// How much of the time the figure covers.
    pub seconds: f64,
    pub source: EnergySource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EnergySource {
    Counter,
    Integrated,
    /// In a summary of devices that differ.
    Mixed,
}

#[derive(Clone, Copy, Debug, Default)]
struct Amount {
    joules: f64,
    time: Duration,
}

impl Amount {
    fn add(&mut self, other: Self) {
        self.joules += other.joules;
        self.time += other.time;
    }
}

#[derive(Clone, Debug, Default)]
pub struct EnergyMeter {
    counted: Amount,
    integrated: Amount,
    stretch: Stretch,
}

/// What the meter knows since it last began. None of it is saved, since a counter may restart with the daemon.
#[derive(Clone, Debug, Default)]
struct Stretch {
    power_cursor: SampleCursor,
    counter_cursor: SampleCursor,
    integrated_until: Moment,
    /// The last reading of the power, and its time.
    power: Option<(Moment, f64)>,
    /// The counter's value, and when it was first seen to have it.
    anchor: Option<(Moment, f64)>,
    counter_read: Moment,
    /// Integrated since the anchor. The counter's next step replaces it.
    provisional: Amount,
}

impl EnergyMeter {
    /// Starts a stretch. The time since the last one ended does not count.
    pub fn begin(&mut self, now: Moment) {
        let cursor = SampleCursor::starting_at(now);
        self.stretch =
            Stretch { power_cursor: cursor, counter_cursor: cursor, integrated_until: now, ..Stretch::default() };
    }

    /// Takes in the card's new samples. `period` is how often its power is sampled.
    pub fn catch_up(&mut self, card: &Device, period: Duration, until: Moment) {
        let data = card.lock();
        let power = self.stretch.power_cursor.take(&data, catalog::POWER, until);
        let counter = self.stretch.counter_cursor.take(&data, catalog::ENERGY, until);
        let max_counter_gap = data.series(catalog::ENERGY).map(|series| series.lifetime()).unwrap_or_default();
        drop(data);
        let max_gap = lifetime(period);
        let mut power = power.into_iter().peekable();
        for (counted_at, joules) in counter {
            while let Some((at, watts)) = power.next_if(|&(at, _)| at <= counted_at) {
                self.add_power(at, watts, max_gap);
            }
            self.add_counter(counted_at, joules, max_counter_gap, max_gap);
        }
        for (at, watts) in power {
            self.add_power(at, watts, max_gap);
        }
    }

    /// Ends a stretch, taking the last power to have held until `now`.
    pub fn end(&mut self, period: Duration, now: Moment) {
        self.settle(now, lifetime(period));
    }

    /// Nothing is assumed of the time between two samples that lie more than `max_gap` apart.
    fn add_power(&mut self, at: Moment, watts: f64, max_gap: Duration) {
        let (then, before) = self.stretch.power.unwrap_or((self.stretch.integrated_until, watts));
        let mean = (at.since(then) <= max_gap).then_some(before.midpoint(watts));
        self.integrate(at, mean);
        self.stretch.power = Some((at, watts));
    }

    /// The counter may be a slow read, so it has its own limit for a gap.
    fn add_counter(&mut self, at: Moment, joules: f64, max_counter_gap: Duration, max_gap: Duration) {
        let is_unbroken = at.since(self.stretch.counter_read) <= max_counter_gap;
        self.stretch.counter_read = at;
        match self.stretch.anchor {
            Some((_, before)) if is_unbroken && joules == before => return,
            Some((then, before)) if is_unbroken && joules > before => {
                self.integrate(at, None);
                self.stretch.provisional = Amount::default();
                self.counted.add(Amount { joules: joules - before, time: at.since(then) });
            }
            // This is the first reading, or the first after a reset or a gap.
            _ => self.settle(at, max_gap),
        }
        self.stretch.anchor = Some((at, joules));
    }

    /// Integrates the last power up to `now`, and makes what is provisional final.
    fn settle(&mut self, now: Moment, max_gap: Duration) {
        let recent_power = self.stretch.power.filter(|&(then, _)| now.since(then) <= max_gap);
        self.integrate(now, recent_power.map(|(_, watts)| watts));
        self.integrated.add(std::mem::take(&mut self.stretch.provisional));
    }

    fn integrate(&mut self, until: Moment, watts: Option<f64>) {
        let time = until.since(self.stretch.integrated_until);
        self.stretch.integrated_until = self.stretch.integrated_until.max(until);
        if let Some(watts) = watts {
            self.stretch.provisional.add(Amount { joules: watts * time.as_secs_f64(), time });
        }
    }

    pub fn energy(&self) -> Option<Energy> {
        let mut total = self.counted;
        total.add(self.integrated);
        let source = if self.counted.time.is_zero() { EnergySource::Integrated } else { EnergySource::Counter };
        (!total.time.is_zero()).then_some(Energy { joules: total.joules, seconds: total.time.as_secs_f64(), source })
    }
}

/// Released state files hold this form, so a field here is never renamed or removed.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedMeter {
    counted: SavedEnergy,
    integrated: SavedEnergy,
}

#[derive(Serialize, Deserialize)]
struct SavedEnergy {
    joules: f64,
    time: Duration,
}

impl From<EnergyMeter> for SavedMeter {
    fn from(meter: EnergyMeter) -> Self {
        let save = |Amount { joules, time }| SavedEnergy { joules, time };
        Self { counted: save(meter.counted), integrated: save(meter.integrated) }
    }
}

impl From<SavedMeter> for EnergyMeter {
    fn from(saved: SavedMeter) -> Self {
        let restore = |SavedEnergy { joules, time }| Amount { joules, time };
        Self { counted: restore(saved.counted), integrated: restore(saved.integrated), stretch: Stretch::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GAP: Duration = Duration::from_secs(3);

    /// Joules, seconds and source after ten seconds, given the power and the counter at each second.
    fn measure(power: impl Fn(i64) -> Option<f64>, counter: impl Fn(i64) -> Option<f64>) -> (f64, f64, EnergySource) {
        let mut meter = EnergyMeter::default();
        for second in 0..=10 {
            let at = Moment(second * 1_000_000);
            if let Some(watts) = power(second) {
                meter.add_power(at, watts, GAP);
            }
            if let Some(joules) = counter(second) {
                meter.add_counter(at, joules, 2 * GAP, GAP);
            }
        }
        meter.settle(Moment(10_000_000), GAP);
        meter.energy().map(|energy| (energy.joules, energy.seconds, energy.source)).unwrap()
    }

    #[test]
    fn power_is_integrated_without_a_live_counter() {
        assert_eq!(measure(|_| Some(200.0), |_| None), (2000.0, 10.0, EnergySource::Integrated));
        assert_eq!(measure(|t| Some(20.0 * t as f64), |_| Some(5e6)), (1000.0, 10.0, EnergySource::Integrated));
    }

    #[test]
    fn a_slow_counter_is_believed_and_power_fills_its_ends() {
        let counter = |t| (t % 5 == 2).then_some(9e6 + 300.0 * t as f64);
        assert_eq!(measure(|_| Some(200.0), counter), (5.0 * 300.0 + 5.0 * 200.0, 10.0, EnergySource::Counter));
    }

    #[test]
    fn a_reset_costs_only_its_own_interval() {
        let counter = |t| Some(if t < 5 { 9e6 } else { 0.0 } + 300.0 * t as f64);
        assert_eq!(measure(|_| Some(200.0), counter), (9.0 * 300.0 + 200.0, 10.0, EnergySource::Counter));
        assert_eq!(measure(|_| None, counter), (9.0 * 300.0, 9.0, EnergySource::Counter));
    }

    #[test]
    fn a_gap_is_left_out() {
        let seen = |t| !(2..9).contains(&t);
        assert_eq!(measure(|t| seen(t).then_some(200.0), |_| None), (400.0, 2.0, EnergySource::Integrated));
        assert_eq!(measure(|_| None, |t| seen(t).then_some(300.0 * t as f64)), (600.0, 2.0, EnergySource::Counter));
    }
}
