//! The readings that every device shows, and that have sparklines.

use accelmon_core::Absence;
use accelmon_server::api::readings::DeviceValues;

const GIB: f64 = (1u64 << 30) as f64;

#[derive(Clone, Copy, strum::Display)]
pub enum Metric {
    Utilization,
    Memory,
    Power,
    Temperature,
}

impl Metric {
    pub const ALL: [Self; 4] = [Self::Utilization, Self::Memory, Self::Power, Self::Temperature];

    /// From the first of its fields that the device supports.
    pub fn read(self, readings: &DeviceValues) -> Result<f64, Absence> {
        let fields: &[&str] = match self {
            Self::Utilization => &["utilization"],
            Self::Memory => &["memory_used"],
            Self::Power => &["power"],
            Self::Temperature => &["temperature_edge", "temperature_junction", "temperature_soc", "temperature_memory"],
        };
        let mut found = fields.iter().map(|field| number(readings, field));
        found.find(|reading| *reading != Err(Absence::Unsupported)).unwrap_or(Err(Absence::Unsupported))
    }

    /// What fills a sparkline.
    pub fn ceiling(self, readings: &DeviceValues) -> Option<f64> {
        match self {
            Self::Utilization => Some(1.0),
            Self::Memory => number(readings, "memory_total").ok(),
            Self::Power => number(readings, "power_limit").ok(),
            Self::Temperature => Some(100.0),
        }
    }

    /// Such as `95%` or `431/450 W`.
    pub fn text(self, readings: &DeviceValues) -> Result<String, Absence> {
        let value = self.read(readings)?;
        let of = |unit: f64| self.ceiling(readings).map(|most| format!("/{:.0}", most / unit)).unwrap_or_default();
        Ok(match self {
            Self::Utilization => format!("{:.0}%", value * 100.0),
            Self::Memory => format!("{:.1}{} GiB", value / GIB, of(GIB)),
            Self::Power => format!("{value:.0}{} W", of(1.0)),
            Self::Temperature => format!("{value:.0} C"),
        })
    }
}

pub fn number(readings: &DeviceValues, field: &str) -> Result<f64, Absence> {
    let value = readings.values.get(field).and_then(|reading| reading.value.as_f64());
    value.ok_or_else(|| readings.absent.get(field).copied().unwrap_or(Absence::Unsupported))
}
