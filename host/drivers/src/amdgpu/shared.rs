//! Lets the devices that are sampled in one tick share one costly read.

use accelmon_core::Moment;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use std::sync::Arc;
use std::time::Duration;

/// One reader's handle. A reader never gets the same read twice, so sharing cannot slow anyone's sampling.
pub struct SharedRead<T> {
    latest: Arc<Mutex<Latest<T>>>,
    max_age: Duration,
    seen: u64,
}

struct Latest<T> {
    value: T,
    serial: u64,
    at: Moment,
}

impl<T> SharedRead<T> {
    pub fn new(value: T, max_age: Duration) -> Self {
        Self { latest: Arc::new(Mutex::new(Latest { value, serial: 0, at: Moment::DAWN })), max_age, seen: 0 }
    }

    pub fn another_reader(&self) -> Self {
        Self { latest: self.latest.clone(), max_age: self.max_age, seen: 0 }
    }

    pub fn get(&mut self, refresh: impl FnOnce(&mut T)) -> MappedMutexGuard<'_, T> {
        let mut latest = self.latest.lock();
        if latest.serial == self.seen || Moment::now().since(latest.at) > self.max_age {
            refresh(&mut latest.value);
            latest.serial += 1;
            latest.at = Moment::now();
        }
        self.seen = latest.serial;
        MutexGuard::map(latest, |latest| &mut latest.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readers_share_one_read_per_round() {
        let mut first = SharedRead::new(0, Duration::MAX);
        let mut second = first.another_reader();
        for round in 1..=3 {
            assert_eq!(*first.get(|reads| *reads += 1), round);
            assert_eq!(*second.get(|reads| *reads += 1), round);
        }
    }
}
