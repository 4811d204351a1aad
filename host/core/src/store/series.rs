//! One field of one device: its latest reading, when that goes stale, and its history.

use super::history::{Budget, History};
use crate::watch::{Demand, Retention};
use crate::{Absence, Moment, Sample, Value};
use std::time::Duration;

const STALE_PERIODS: u32 = 3;
const MIN_STALE_AGE: Duration = Duration::from_secs(2);

/// How long a sample stays current, if they are taken at this period.
pub fn lifetime(period: Duration) -> Duration {
    period.saturating_mul(STALE_PERIODS).max(MIN_STALE_AGE)
}

pub struct Series {
    /// The shortest period that its source allows.
    pub(super) floor: Duration,
    demand: Demand,
    read_at: Moment,
    reading: Result<Value, Absence>,
    history: History,
}

impl Default for Series {
    fn default() -> Self {
        Self {
            floor: Duration::ZERO,
            demand: Demand::default(),
            read_at: Moment::DAWN,
            reading: Err(Absence::Stale),
            history: History::default(),
        }
    }
}

impl Series {
    /// How often it is sampled; `None` while nobody asks for it.
    pub fn period(&self) -> Option<Duration> {
        self.demand.period.map(|period| period.max(self.floor))
    }

    /// The period that the config or a sidecar sets, which is the one at which sinks push it.
    pub fn configured_period(&self) -> Option<Duration> {
        self.demand.configured_period
    }

    /// How long each of its samples stays current.
    pub fn lifetime(&self) -> Duration {
        lifetime(self.period().unwrap_or_default())
    }

    /// Whether it comes from a slow source.
    pub fn is_slow(&self) -> bool {
        !self.floor.is_zero()
    }

    /// Past numbers from `since` on, oldest first, that lie within `view`. Text has no history.
    ///
    /// Samples are freed a chunk at a time and kept for every watch, so a reader's own bounds are applied here.
    pub fn history(&self, since: Moment, view: Retention, now: Moment) -> impl Iterator<Item = (Moment, f64)> {
        let kept_age = self.demand.retentions.iter().map(|kept| kept.age).max().unwrap_or_default();
        self.history.since(since.max(now - view.age.min(kept_age)), view.samples)
    }

    pub(super) fn latest(&self, now: Moment) -> Result<Sample, Absence> {
        if now > self.read_at + self.lifetime() {
            return Err(Absence::Stale);
        }
        self.reading.clone().map(|value| Sample { at: self.read_at, value })
    }

    pub(super) fn stored_samples(&self) -> usize {
        self.history.len()
    }

    #[inline]
    pub(super) fn record(&mut self, at: Moment, reading: &Result<Value, Absence>, budget: &Budget) {
        // A read that hung may return after a later one, and must not overwrite it.
        if at <= self.read_at {
            return;
        }
        self.read_at = at;
        self.reading = match *reading {
            Ok(Value::Number(number)) if !number.is_finite() => Err(Absence::Error),
            Ok(Value::Number(number)) => {
                if !self.demand.retentions.is_empty() {
                    self.history.push(at, number, &self.demand.retentions, budget);
                }
                Ok(Value::Number(number))
            }
            _ => reading.clone(),
        };
    }

    pub(super) fn set_demand(&mut self, demand: Demand, now: Moment, budget: &Budget) {
        if demand != self.demand {
            self.trim_to(&demand.retentions, now, budget);
            self.demand = demand;
        }
    }

    pub(super) fn trim_to(&mut self, retentions: &[Retention], now: Moment, budget: &Budget) {
        self.history.trim(now, retentions, budget);
    }
}
