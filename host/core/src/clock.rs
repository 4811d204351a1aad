//! Monotonic time, which orders every sample, and its conversion to Unix time at the edges.

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use std::ops::{Add, Sub};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

/// Microseconds on `CLOCK_MONOTONIC`, so moments from workers compare with the daemon's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub i64);

impl Moment {
    pub const DAWN: Moment = Moment(i64::MIN);
    pub const NEVER: Moment = Moment(i64::MAX);

    pub fn now() -> Self {
        let time = clock_gettime(ClockId::Monotonic);
        Self(time.tv_sec * 1_000_000 + time.tv_nsec / 1_000)
    }

    /// The next whole multiple of `period`. Everything with one period thus shares one wake-up, and never drifts.
    pub fn next_tick(self, period: Duration) -> Self {
        let period = micros(period).max(1);
        Self((self.0.div_euclid(period) + 1).saturating_mul(period))
    }

    /// The time from `earlier` to this moment; zero if that is in the future.
    pub fn since(self, earlier: Moment) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

impl Add<Duration> for Moment {
    type Output = Moment;
    fn add(self, span: Duration) -> Moment {
        Moment(self.0.saturating_add(micros(span)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Moment;
    fn sub(self, span: Duration) -> Moment {
        Moment(self.0.saturating_sub(micros(span)))
    }
}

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
            let wall = unix_micros();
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

fn micros(span: Duration) -> i64 {
    span.as_micros().try_into().unwrap_or(i64::MAX)
}

fn unix_micros() -> i64 {
    UNIX_EPOCH.elapsed().map_or(0, micros)
}
