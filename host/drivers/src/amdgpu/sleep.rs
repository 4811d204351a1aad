//! Keeps reads away from a runtime-suspended card, which older kernels would wake to answer.

use super::sysfs::{self, Attribute, SysfsProbe};
use accelmon_core::{Absence, Moment, PciAddress};
use std::path::Path;
use std::time::Duration;

const STATUS: &str = "power/runtime_status";
/// Far below the 5 s that amdgpu stays awake after it was last used.
const TRUSTED_FOR: Duration = Duration::from_millis(500);

pub fn is_asleep(device: &Path, probe: &SysfsProbe) -> bool {
    probe.text(&device.join(STATUS)).is_some_and(|status| means_asleep(&status))
}

fn means_asleep(status: &str) -> bool {
    matches!(status, "suspended" | "suspending" | "resuming")
}

#[derive(Default)]
pub struct SleepGuard {
    /// `None` where the card cannot sleep. `power/control` does not settle that, since it can change at any time.
    status: Option<Attribute>,
    is_status_readable: bool,
    awake_until: Moment,
}

impl SleepGuard {
    pub fn new(device: &Path, probe: &SysfsProbe) -> Self {
        let path = device.join(STATUS);
        let first = probe.text(&path);
        let can_sleep = first.as_ref().is_some_and(|status| status != "unsupported");
        let status = can_sleep.then(|| probe.open(&path)).flatten();
        Self { status, is_status_readable: first.is_some(), awake_until: Moment::DAWN }
    }

    /// Whether the card could sleep without this guard knowing.
    pub fn cannot_see_sleep(&self) -> bool {
        !self.is_status_readable
    }

    pub fn at(root: &Path, address: PciAddress) -> Self {
        Self::new(&root.join(format!("sys/bus/pci/devices/{address}")), &SysfsProbe::default())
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
        self.forget();
        self.ensure_awake()
    }

    /// Forgets that the card was seen awake.
    pub fn forget(&mut self) {
        self.awake_until = Moment::DAWN;
    }
}
