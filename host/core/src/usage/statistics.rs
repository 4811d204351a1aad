//! The least, greatest, mean and deviation of a stream of numbers, in constant memory.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Statistics {
    pub min: f64,
    pub max: f64,
    pub mean: f64,
    pub deviation: f64,
    pub samples: u64,
}

/// Welford's method, which stays exact for large values that barely vary, such as clocks.
#[derive(Clone, Debug, Default)]
pub struct Accumulator {
    count: u64,
    min: f64,
    max: f64,
    mean: f64,
    squares: f64,
}

impl Accumulator {
    pub fn add(&mut self, value: f64) {
        if self.count == 0 {
            self.min = value;
            self.max = value;
        }
        self.widen(value);
        self.count += 1;
        let distance = value - self.mean;
        self.mean += distance / self.count as f64;
        self.squares += distance * (value - self.mean);
    }

    /// Lets a value count for the extremes only.
    pub fn widen(&mut self, value: f64) {
        self.min = self.min.min(value);
        self.max = self.max.max(value);
    }

    pub fn statistics(&self) -> Option<Statistics> {
        let Self { count, min, max, mean, squares } = *self;
        let deviation = if count > 1 { (squares / (count - 1) as f64).sqrt() } else { 0.0 };
        (count > 0).then_some(Statistics { min, max, mean, deviation, samples: count })
    }
}

/// Released state files hold this form, so a field here is never renamed or removed.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedGauge {
    count: u64,
    min: f64,
    max: f64,
    mean: f64,
    squares: f64,
}

impl From<Accumulator> for SavedGauge {
    fn from(Accumulator { count, min, max, mean, squares }: Accumulator) -> Self {
        Self { count, min, max, mean, squares }
    }
}

impl From<SavedGauge> for Accumulator {
    fn from(SavedGauge { count, min, max, mean, squares }: SavedGauge) -> Self {
        Self { count, min, max, mean, squares }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deviation_is_that_of_a_sample_even_far_from_zero() {
        let mut accumulator = Accumulator::default();
        assert_eq!(accumulator.statistics(), None);
        [4.0, 7.0, 13.0, 16.0].into_iter().for_each(|value| accumulator.add(1e9 + value));
        let expected =
            Statistics { min: 1e9 + 4.0, max: 1e9 + 16.0, mean: 1e9 + 10.0, deviation: 30f64.sqrt(), samples: 4 };
        assert_eq!(accumulator.statistics(), Some(expected));
    }
}
