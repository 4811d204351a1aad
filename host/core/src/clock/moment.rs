//! Monotonic time, which orders every sample.

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};
use std::ops::{Add, Sub};
use std::time::Duration;

/// Microseconds on `CLOCK_MONOTONIC`, so moments from workers compare with the daemon's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Moment(pub i64);

impl Moment {
    /// Before every other moment.
    pub const DAWN: Moment = Moment(i64::MIN);
    /// After every other moment.
    pub const NEVER: Moment = Moment(i64::MAX);

    /// The system's time. Code with a rule about time asks its [`Clock`](super::Clock) instead.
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

pub(super) fn micros(span: Duration) -> i64 {
    span.as_micros().try_into().unwrap_or(i64::MAX)
}
