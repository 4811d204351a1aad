//! Every reading that a device has ever had, and until when. No value comes twice, so a served one tells its own age.

use rustix::time::{ClockId, clock_gettime};
use std::collections::HashMap;

/// Samples stay current for 2 s. The rest allows for a scrape that joins one under way.
const MAX_AGE_SECONDS: f64 = 3.0;

#[derive(Default)]
pub struct Truth {
    /// By device and value: when it was replaced, if it has been.
    ended: HashMap<(usize, u64), Option<f64>>,
    current: HashMap<usize, u64>,
}

/// On the clock that Python calls monotonic.
pub fn now() -> f64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

impl Truth {
    /// Call right after the device has changed. `None` for a device that has gone.
    pub fn note(&mut self, device: usize, value: Option<u64>) {
        let old = match value {
            Some(value) => self.current.insert(device, value),
            None => self.current.remove(&device),
        };
        self.ended.extend(old.map(|old| ((device, old), Some(now()))));
        self.ended.extend(value.map(|value| ((device, value), None)));
    }

    pub fn current(&self, device: usize) -> Option<u64> {
        self.current.get(&device).copied()
    }

    /// `asked` is from before the request was sent, so that a busy machine cannot fail this.
    pub fn check(&self, device: usize, value: u64, asked: f64) {
        let ended = self.ended.get(&(device, value)).unwrap_or_else(|| panic!("device {device} never had {value}"));
        let age = ended.map_or(0.0, |ended| asked - ended);
        assert!(age < MAX_AGE_SECONDS, "device {device} was served with a value that had ended {age} s before");
    }
}
