//! Tells whether a card's firmware still answers. The driver keeps a dead card's files, and answers some from memory.

use super::router::Router;
use accelmon_core::catalog::*;
use accelmon_core::driver::{Outage, Readings, Source};
use accelmon_core::{Absence, FieldId};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;

/// Fields that only running firmware can give. Voltages and fans may come from registers, which always give a number.
const VITAL_FIELDS: [FieldId; 8] = [
    TEMPERATURE_EDGE,
    TEMPERATURE_JUNCTION,
    TEMPERATURE_MEMORY,
    POWER,
    ENERGY,
    CLOCK_CORE,
    UTILIZATION,
    MEMORY_ACTIVITY,
];

const SILENT: Outage = Outage::silent("its firmware does not answer");
/// The kernel's `amdgpu_ras_submit_cmd` waits this long for a reset. One that fails gives EBUSY for good.
const RESETTING: Outage = Outage::resetting("the driver is resetting it", Duration::from_secs(60));

/// The card's fast source decides whether there is an outage, and its partitions' sources report the same.
pub type SharedOutage = Arc<Mutex<Option<Outage>>>;

/// What is known of a card's firmware before it is read.
#[derive(Clone, Copy, PartialEq)]
pub enum FirmwareHistory {
    HasAnswered,
    Unknown,
    /// The host of a virtual function may withhold every sensor, so their failing says nothing until one has answered.
    MayBeWithheld,
}

/// A card's fast source.
pub struct CardSource {
    router: Router,
    /// One vital field from each file that gives any.
    vital: Vec<FieldId>,
    history: FirmwareHistory,
    outage: SharedOutage,
}

impl CardSource {
    /// Fails if the firmware does not answer, since the card would then seem to lack most of its fields.
    pub fn open(router: Router, history: FirmwareHistory, outage: SharedOutage) -> Result<Self, Outage> {
        let vital = router.one_for_each_file(&VITAL_FIELDS);
        let mut source = Self { router, vital, history, outage };
        let found = source.examine();
        // The card may fall asleep before its first read, so that read must check again.
        source.router.guard.forget();
        match found {
            Ok(Some(outage)) => Err(outage),
            _ => Ok(source),
        }
    }

    pub fn has_answered(&self) -> bool {
        self.history == FirmwareHistory::HasAnswered
    }

    /// Reads every vital file. Fails for a card that is asleep or gone.
    fn examine(&mut self) -> Result<Option<Outage>, Absence> {
        let mut readings = Readings::default();
        self.router.read(&self.vital, &mut readings)?;
        // A table that could not be read when the card was opened is stale once it can be.
        if readings.values.iter().any(|(_, reading)| matches!(reading, Ok(_) | Err(Absence::Stale))) {
            self.history = FirmwareHistory::HasAnswered;
            return Ok(None);
        }
        let failures = || readings.values.iter().filter(|(_, reading)| *reading != Err(Absence::Permission));
        let is_out = match self.history {
            // With its power management stopped, the driver calls every sensor unsupported.
            FirmwareHistory::HasAnswered => failures().count() > 0 || self.vital.is_empty(),
            // A single failing file may just be a sensor that this card lacks.
            FirmwareHistory::Unknown => failures().filter(|(field, _)| !self.router.was_declined(*field)).count() > 1,
            FirmwareHistory::MayBeWithheld => false,
        };
        let is_resetting = failures().any(|(_, reading)| *reading == Err(Absence::Suspended));
        Ok(is_out.then_some(if is_resetting { RESETTING } else { SILENT }))
    }
}

impl Source for CardSource {
    fn fields(&self) -> Vec<FieldId> {
        self.router.fields()
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        self.router.read(wanted, readings)?;
        if readings.has_value(&VITAL_FIELDS) {
            self.history = FirmwareHistory::HasAnswered;
            *self.outage.lock() = None;
        } else if wanted.iter().any(|field| VITAL_FIELDS.contains(field)) {
            let outage = self.examine()?;
            *self.outage.lock() = outage;
        }
        Ok(())
    }

    fn outage(&self) -> Option<Outage> {
        self.outage.lock().clone()
    }
}

/// A partition's fast source.
pub struct PartitionSource {
    pub router: Router,
    pub outage: SharedOutage,
}

impl Source for PartitionSource {
    fn fields(&self) -> Vec<FieldId> {
        self.router.fields()
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        self.router.read(wanted, readings)
    }

    fn outage(&self) -> Option<Outage> {
        self.outage.lock().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::super::sleep::SleepGuard;
    use super::super::sysfs::SysfsProbe;
    use super::*;
    use rustix::io::Errno;

    /// Opens a synthetic card whose two sensors fail in this way.
    fn open(errno: Errno, runtime_status: &str, history: FirmwareHistory) -> Option<Outage> {
        let device = tempfile::tempdir().unwrap();
        std::fs::create_dir(device.path().join("power")).unwrap();
        std::fs::write(device.path().join("power/runtime_status"), runtime_status).unwrap();
        let mut router = Router::fast(SleepGuard::new(device.path(), &SysfsProbe::default()));
        router.offer_failing(POWER, errno);
        router.offer_failing(UTILIZATION, errno);
        CardSource::open(router, history, SharedOutage::default()).err()
    }

    #[test]
    fn any_error_of_a_card_that_is_awake_is_an_outage() {
        for status in ["active", "unsupported", "error"] {
            for errno in [Errno::REMOTEIO, Errno::HWPOISON, Errno::TIME, Errno::IO] {
                assert_eq!(open(errno, status, FirmwareHistory::Unknown), Some(SILENT), "{errno}");
            }
            for errno in [Errno::BUSY, Errno::PERM] {
                assert_eq!(open(errno, status, FirmwareHistory::Unknown), Some(RESETTING), "{errno}");
            }
        }
    }

    #[test]
    fn sleep_and_a_lack_of_permission_are_no_outage() {
        assert_eq!(open(Errno::PERM, "suspended", FirmwareHistory::HasAnswered), None);
        assert_eq!(open(Errno::ACCESS, "active", FirmwareHistory::HasAnswered), None);
    }

    #[test]
    fn sensors_that_a_card_may_lack_count_only_once_it_has_answered() {
        assert_eq!(open(Errno::INVAL, "active", FirmwareHistory::Unknown), None);
        assert_eq!(open(Errno::IO, "active", FirmwareHistory::MayBeWithheld), None);
        assert_eq!(open(Errno::INVAL, "active", FirmwareHistory::HasAnswered), Some(SILENT));
        assert_eq!(open(Errno::OPNOTSUPP, "active", FirmwareHistory::HasAnswered), Some(SILENT));
    }
}
