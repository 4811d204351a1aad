//! One number from a field of all devices, such as `sum(power)`.

use accelmon_sdk::derivation::Frame;
use accelmon_sdk::smi::{self, Absence};

#[derive(Clone, Copy)]
pub enum Aggregate {
    Sum,
    Mean,
    Lowest,
    Highest,
}

impl Aggregate {
    pub fn named(word: &str) -> Option<Self> {
        match word {
            "sum" => Some(Self::Sum),
            "mean" => Some(Self::Mean),
            "lowest" => Some(Self::Lowest),
            "highest" => Some(Self::Highest),
            _ => None,
        }
    }

    /// Over the whole devices that have the field. If one of them cannot be read, there is no value, since a part of
    /// the sum would pass for all of it.
    pub fn of(self, frame: &Frame, input: usize, field: &str, whole_devices: &[u32]) -> Option<f64> {
        let mut values = Vec::new();
        for row in frame.rows().filter(|row| whole_devices.binary_search(&row.device()).is_ok()) {
            match row.value(input) {
                Some(value) => values.push(value),
                None if smi::value(row.device(), field) == Err(Absence::Unsupported) => {}
                None => return None,
            }
        }
        let sum = values.iter().copied().reduce(|sum, value| sum + value);
        match self {
            Self::Sum => sum,
            Self::Mean => Some(sum? / values.len() as f64),
            Self::Lowest => values.into_iter().reduce(f64::min),
            Self::Highest => values.into_iter().reduce(f64::max),
        }
    }
}
