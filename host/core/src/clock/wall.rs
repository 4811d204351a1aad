//! Converts monotonic time to Unix time, at the edges.

use super::moment::{Moment, micros};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

/// The wall clock's distance from the monotonic one. It changes only when the wall clock is stepped, so a sample
/// gets the same Unix time on every reading.
#[derive(Clone, Copy, Debug)]
pub struct WallClock {
    offset: i64,
}

impl WallClock {
    pub fn now() -> Self {
        const STEP_MICROS: i64 = 2_000;
        static OFFSET: AtomicI64 = AtomicI64::new(0);
        loop {
            let before = Moment::now().0;
            let wall = UNIX_EPOCH.elapsed().map_or(0, micros);
            let after = Moment::now().0;
            // Being preempted between the readings would look like a step.
            if after - before < STEP_MICROS / 2 {
                if (wall - after).abs_diff(OFFSET.load(Relaxed)) > STEP_MICROS as u64 {
                    OFFSET.store(wall - after, Relaxed);
                }
                return Self { offset: OFFSET.load(Relaxed) };
            }
        }
    }

    pub fn unix_micros(self, moment: Moment) -> i64 {
        moment.0.saturating_add(self.offset)
    }

    pub fn unix_seconds(self, moment: Moment) -> f64 {
        self.unix_micros(moment) as f64 / 1e6
    }

    pub fn at_unix_micros(self, micros: i64) -> Moment {
        Moment(micros.saturating_sub(self.offset))
    }

    pub fn at_unix_seconds(self, seconds: f64) -> Moment {
        self.at_unix_micros((seconds * 1e6).round() as i64)
    }
}
