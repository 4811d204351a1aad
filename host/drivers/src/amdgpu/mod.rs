//! Reads AMD GPUs from the files of the amdgpu kernel driver, with no vendor library.

mod assembly;
mod controls;
mod discovery;
mod firmware;
mod hwmon;
mod identity;
mod metrics;
mod models;
mod pcie;
mod processes;
mod ras;
mod router;
mod sensor;
mod shared;
mod sleep;
mod sysfs;
mod topology;
mod unbound;
mod unit;

pub use controls::AmdControls;
pub(crate) use sleep::SleepGuard;

use accelmon_core::driver::{Card, Driver, OpenDevice, Scan};
use anyhow::Context;
use assembly::{BuiltCard, CardBuilder};
use discovery::Discovery;
use parking_lot::Mutex;
use processes::ProcessLister;
use std::path::Path;
use sysfs::SysfsProbe;

pub struct Amdgpu {
    discovery: Mutex<Discovery>,
    processes: ProcessLister,
}

impl Amdgpu {
    /// `root` stands for `/`: it has `sys/` and `proc/` below it.
    pub fn new(root: &Path) -> Self {
        Self { discovery: Mutex::new(Discovery::new(root)), processes: ProcessLister::new(root) }
    }
}

impl Driver for Amdgpu {
    fn scan(&self) -> Scan {
        let mut scan = self.discovery.lock().scan();
        scan.findings.extend(self.processes.finding());
        scan
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let open = || {
            // The lock is let go before any sensor is read, so a card that hangs holds up no other.
            let (location, topology) = self.discovery.lock().locate(&card.key)?;
            let probe = SysfsProbe::default();
            let BuiltCard { devices, has_answered } =
                CardBuilder::new(&location, &topology, &self.processes, &probe)?.build()?;
            if has_answered {
                self.discovery.lock().note_answer(&card.key);
            }
            if probe.is_incomplete() {
                self.discovery.lock().reopen_when_awake(&card.key);
            }
            anyhow::Ok(devices)
        };
        open().with_context(|| format!("cannot open the AMD GPU at {}", card.key))
    }
}
