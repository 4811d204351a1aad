//! Keeps reads away from a runtime-suspended card, which older kernels would wake to answer.

use super::sysfs::{self, Attribute, Probe};
use accelmon_core::{Absence, Moment, PciAddress};
use std::path::Path;
use std::time::Duration;

const STATUS: &str = "power/runtime_status";
/// Far below the 5 s that amdgpu stays awake after it was last used.
const TRUSTED_FOR: Duration = Duration::from_millis(500);

pub fn is_asleep(device: &Path, probe: &Probe) -> bool {
    probe.text(&device.join(STATUS)).is_some_and(|status| means_asleep(&status))
}

fn means_asleep(status: &str) -> bool {
    matches!(status, "suspended" | "suspending" | "resuming")
}

#[derive(Default)]
pub struct SleepGuard {
    /// `None` where the card cannot sleep. `power/control` does not settle that, since it can change at any time.
    status: Option<Attribute>,
    awake_until: Moment,
}

impl SleepGuard {
    pub fn new(device: &Path, probe: &Probe) -> Self {
        let path = device.join(STATUS);
        let can_sleep = probe.text(&path).is_some_and(|status| status != "unsupported");
        Self { status: can_sleep.then(|| probe.open(&path)).flatten(), awake_until: Moment::DAWN }
    }

    pub fn at(root: &Path, address: PciAddress) -> Self {
        Self::new(&root.join(format!("sys/bus/pci/devices/{address}")), &Probe::default())
    }

    #[inline]
    pub fn ensure_awake(&mut self) -> Result<(), Absence> {
        let Some(status) = &self.status else { return Ok(()) };
        let now = Moment::now();
        if now >= self.awake_until {
            if means_asleep(sysfs::text(status.read(&mut [0; 16]).map_err(sysfs::absence)?)) {
                return Err(Absence::Suspended);
            }
            self.awake_until = now + TRUSTED_FOR;
        }
        Ok(())
    }

    /// Looks again, however recently the card was seen awake.
    pub fn recheck(&mut self) -> Result<(), Absence> {
        self.awake_until = Moment::DAWN;
        self.ensure_awake()
    }
}
