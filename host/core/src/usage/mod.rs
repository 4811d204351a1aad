//! What a device did over a stretch of time: its energy, and the statistics of its readings. Jobs and recordings both
//! get their figures here.

mod cursor;
mod energy;
mod statistics;

pub use cursor::SampleCursor;
pub(crate) use energy::SavedMeter;
pub use energy::{Energy, EnergyMeter, EnergySource};
pub(crate) use statistics::SavedGauge;
pub use statistics::{Accumulator, Statistics};
