//! How a dialect is written down.

use accelmon_exposition::Label;
use accelmon_sdk::{Device, FieldKind};

pub struct Dialect {
    pub summary: &'static str,
    /// Rows of one name are next to each other.
    pub metrics: &'static [Metric],
    /// A device's labels, given its card and that card's number among the cards. `None` leaves it out.
    pub labels: fn(&Place) -> Option<Vec<Label>>,
    /// Its label for the node's name, if it has one.
    pub host_label: Option<&'static str>,
    /// Its label for each fact about an owner.
    pub owner_labels: &'static [(&'static str, &'static str)],
}

pub struct Place<'a> {
    pub device: &'a Device,
    /// The device itself, unless it is a partition.
    pub card: &'a Device,
    pub card_number: usize,
    pub is_partitioned: bool,
}

#[derive(Clone, Copy)]
pub struct Metric {
    pub name: &'static str,
    pub kind: FieldKind,
    pub source: Source,
    /// One of its units, in ours.
    pub unit: f64,
    pub rounding: Rounding,
    pub labels: &'static [(&'static str, &'static str)],
    pub applies_to: fn(&Device) -> bool,
}

#[derive(Clone, Copy)]
pub enum Source {
    /// The first of these fields, separated by spaces, that has a value.
    First(&'static str),
    Sum(&'static str),
    /// The first less the second, and less the third where there is one.
    Remainder(&'static str),
    /// The first over the second.
    Share(&'static str),
    /// 1, unless the device is down or has an open failure.
    Healthy,
    LastXid,
    /// One series for the node.
    Cards,
}

#[derive(Clone, Copy)]
pub enum Rounding {
    Exact,
    Nearest,
    Down,
}

pub const PERCENT: f64 = 0.01;
pub const MEGA: f64 = 1e6;
pub const MEBI: f64 = 1_048_576.0;

/// A whole number of `unit`s, from a field.
pub const fn whole(name: &'static str, fields: &'static str, unit: f64) -> Metric {
    computed(name, Source::First(fields), unit)
}

pub const fn exact(name: &'static str, fields: &'static str, unit: f64) -> Metric {
    whole(name, fields, unit).rounded(Rounding::Exact)
}

pub const fn computed(name: &'static str, source: Source, unit: f64) -> Metric {
    Metric {
        name,
        kind: FieldKind::Gauge,
        source,
        unit,
        rounding: Rounding::Nearest,
        labels: &[],
        applies_to: |_| true,
    }
}

impl Metric {
    pub const fn only(self, applies_to: fn(&Device) -> bool) -> Self {
        Self { applies_to, ..self }
    }

    pub const fn counter(self) -> Self {
        Self { kind: FieldKind::Counter, ..self }
    }

    pub const fn rounded(self, rounding: Rounding) -> Self {
        Self { rounding, ..self }
    }

    pub const fn with(self, labels: &'static [(&'static str, &'static str)]) -> Self {
        Self { labels, ..self }
    }

    pub fn fields(&self) -> std::str::SplitWhitespace<'static> {
        match self.source {
            Source::First(names) | Source::Sum(names) | Source::Remainder(names) | Source::Share(names) => names,
            Source::Healthy | Source::LastXid | Source::Cards => "up",
        }
        .split_whitespace()
    }

    pub fn convert(&self, value: f64) -> f64 {
        // Multiplying by a whole number is exact where dividing by its inverse is not.
        let scaled = if self.unit < 1.0 { value * (1.0 / self.unit).round() } else { value / self.unit };
        match self.rounding {
            Rounding::Exact => scaled,
            Rounding::Nearest => scaled.round(),
            Rounding::Down => scaled.trunc(),
        }
    }
}
