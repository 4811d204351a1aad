//! What a job's report holds, in base units, and how its devices add up to a summary.

use crate::DeviceIndex;
use crate::usage::{Energy, EnergySource, Statistics};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};

/// What a list of jobs shows of each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heading {
    pub id: String,
    /// Counts the jobs of this name, from 1.
    pub run: u32,
    /// The user who started it; none for an RDC client.
    pub owner: Option<u32>,
    pub running: bool,
    /// In Unix seconds.
    pub started: f64,
    /// How long it ran, which a step of the wall clock does not change.
    pub seconds: f64,
    /// The indexes that its devices last had.
    pub device_indexes: Vec<DeviceIndex>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    #[serde(flatten)]
    pub heading: Heading,
    pub summary: Usage,
    pub devices: Vec<DeviceReport>,
    pub processes: Vec<JobProcess>,
    /// Whether there were more processes than the list holds.
    pub more_processes: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceReport {
    pub index: DeviceIndex,
    pub id: String,
    /// For a partition, the id of its card. Card-wide readings are that card's.
    pub card: Option<String>,
    pub simulated: bool,
    #[serde(flatten)]
    pub usage: Usage,
}

/// What was never read is left out, or `None`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Usage {
    /// Time without readings: the daemon was down, or the device was lost, hung or asleep.
    pub unobserved_seconds: f64,
    pub energy: Option<Energy>,
    pub ecc_corrected: Option<u64>,
    pub ecc_uncorrected: Option<u64>,
    pub peak_memory_bytes: Option<u64>,
    pub statistics: BTreeMap<Quantity, Statistics>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Quantity {
    Power,
    Utilization,
    MemoryUtilization,
    ClockCore,
    ClockMemory,
    Temperature,
    PcieTransmit,
    PcieReceive,
    PcieTotal,
}

impl Quantity {
    pub fn unit(self) -> &'static str {
        match self {
            Self::Power => "watts",
            Self::Utilization | Self::MemoryUtilization => "ratio",
            Self::ClockCore | Self::ClockMemory => "hertz",
            Self::Temperature => "celsius",
            Self::PcieTransmit | Self::PcieReceive | Self::PcieTotal => "bytes_per_second",
        }
    }

    /// Whether a card's partitions share one reading.
    pub(super) fn is_card_wide(self) -> bool {
        !matches!(self, Self::Utilization | Self::MemoryUtilization | Self::ClockCore)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobProcess {
    pub pid: u32,
    pub name: Option<String>,
    /// In Unix seconds.
    pub first_seen: f64,
    pub last_seen: f64,
}

pub(super) fn summarize(devices: &[DeviceReport]) -> Usage {
    let mut seen = HashSet::new();
    let one_per_card = devices.iter().filter(|device| seen.insert(device.card.as_ref().unwrap_or(&device.id)));
    let cards: Vec<_> = one_per_card.map(|device| &device.usage).collect();
    let all: Vec<_> = devices.iter().map(|device| &device.usage).collect();
    let mut parts = BTreeMap::<Quantity, Vec<Statistics>>::new();
    for (usages, card_wide) in [(&cards, true), (&all, false)] {
        let statistics = usages.iter().flat_map(|usage| &usage.statistics);
        for (&quantity, &part) in statistics.filter(|(quantity, _)| quantity.is_card_wide() == card_wide) {
            parts.entry(quantity).or_default().push(part);
        }
    }
    Usage {
        unobserved_seconds: all.iter().map(|usage| usage.unobserved_seconds).fold(0.0, f64::max),
        energy: cards.iter().filter_map(|usage| usage.energy).reduce(|sum, part| Energy {
            joules: sum.joules + part.joules,
            seconds: sum.seconds.min(part.seconds),
            source: if sum.source == part.source { sum.source } else { EnergySource::Mixed },
        }),
        ecc_corrected: cards.iter().filter_map(|usage| usage.ecc_corrected).reduce(u64::saturating_add),
        ecc_uncorrected: cards.iter().filter_map(|usage| usage.ecc_uncorrected).reduce(u64::saturating_add),
        peak_memory_bytes: all.iter().filter_map(|usage| usage.peak_memory_bytes).max(),
        statistics: parts.into_iter().map(|(quantity, parts)| (quantity, combine(&parts))).collect(),
    }
}

/// The typical device, as RDC defines its summary: the mean of the means, and of the deviations.
fn combine(parts: &[Statistics]) -> Statistics {
    let average = |of: fn(&Statistics) -> f64| parts.iter().map(of).sum::<f64>() / parts.len() as f64;
    Statistics {
        min: parts.iter().map(|part| part.min).fold(f64::INFINITY, f64::min),
        max: parts.iter().map(|part| part.max).fold(f64::NEG_INFINITY, f64::max),
        mean: average(|part| part.mean),
        deviation: average(|part| part.deviation),
        samples: parts.iter().map(|part| part.samples).sum(),
    }
}
