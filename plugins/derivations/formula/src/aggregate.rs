//! One number from a field of all devices, such as `sum(power)`.

use accelmon_sdk::NODE;
use accelmon_sdk::derivation::Frame;
use accelmon_sdk::smi::{self, Absence};
use std::collections::BTreeSet;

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

    fn of(self, values: Vec<f64>) -> Option<f64> {
        let sum = values.iter().copied().reduce(|sum, value| sum + value);
        match self {
            Self::Sum => sum,
            Self::Mean => Some(sum? / values.len() as f64),
            Self::Lowest => values.into_iter().reduce(f64::min),
            Self::Highest => values.into_iter().reduce(f64::max),
        }
    }
}

/// One use of an aggregate in a formula.
pub struct AggregatedInput {
    aggregate: Aggregate,
    pub input: usize,
    /// The devices that have had a value. A rate has none just after a reset, and then looks like a field that is lacking.
    contributors: BTreeSet<u32>,
}

impl AggregatedInput {
    pub fn new(aggregate: Aggregate, input: usize) -> Self {
        Self { aggregate, input, contributors: BTreeSet::new() }
    }

    /// Over the whole devices that have the field. If one of them cannot be read, there is no value, since a part of
    /// the sum would pass for all of it.
    pub fn value(&mut self, frame: &Frame, field: &str, whole_devices: &[u32]) -> Option<f64> {
        // A field of the node is repeated in every row, and must count once.
        if let Ok(of_node) = smi::value(NODE, field) {
            return Some(of_node);
        }
        let mut values = Vec::new();
        for row in frame.rows().filter(|row| whole_devices.binary_search(&row.device()).is_ok()) {
            if let Some(value) = row.value(self.input) {
                self.contributors.insert(row.device());
                values.push(value);
            } else if smi::value(row.device(), field) != Err(Absence::Unsupported) {
                return None;
            }
        }
        let is_partial = matches!(self.aggregate, Aggregate::Sum) && values.len() < self.contributors.len();
        self.aggregate.of(values).filter(|_| !is_partial)
    }
}
