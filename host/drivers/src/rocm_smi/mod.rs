//! AMD's ROCm-SMI library, laid over the sysfs driver: as the source of readings, or only for what sysfs lacks.

mod api;
mod counters;
mod driver;
mod events;
mod fields;
mod overlay;

pub use driver::LibraryUse;
pub use overlay::{RocmSmi, RocmSmiSettings};

use accelmon_worker::{Isolated, Runnable};

pub const WORKER: &dyn Runnable = Isolated::<driver::RsmiDriver>::WORKER;
