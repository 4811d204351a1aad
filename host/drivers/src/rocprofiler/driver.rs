//! Adds the counters to the Instinct GPUs of another driver.

use super::rounds::Rounds;
use super::{GpuId, RocprofilerSettings};
use accelmon_core::device::attribute::{ARCHITECTURE, KFD_ID};
use accelmon_core::driver::{Card, Driver, OpenDevice, Readings, Scan, Source};
use accelmon_core::{Absence, FieldId};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// Radeons count rightly only with their clocks pinned.
const INSTINCT: [&str; 4] = ["gfx908", "gfx90a", "gfx94", "gfx95"];

pub struct Profiled {
    inner: Arc<dyn Driver>,
    rounds: Arc<Rounds>,
}

impl Profiled {
    pub fn over(inner: Arc<dyn Driver>, root: &Path, settings: &RocprofilerSettings) -> Arc<dyn Driver> {
        if !settings.enabled {
            return inner;
        }
        Arc::new(Self { inner, rounds: Arc::new(Rounds::new(root, settings.clone())) })
    }

    fn counters(&self, device: &OpenDevice) -> Option<Box<dyn Source>> {
        let attributes = &device.info.attributes;
        let architecture =
            attributes.get(ARCHITECTURE).filter(|name| INSTINCT.iter().any(|kind| name.starts_with(kind)))?;
        let gpu = attributes.get(KFD_ID)?.parse().ok()?;
        let architecture = architecture.clone();
        Some(Box::new(CounterSource { rounds: self.rounds.clone(), gpu, architecture }))
    }
}

impl Driver for Profiled {
    fn scan(&self) -> Scan {
        let mut scan = self.inner.scan();
        scan.findings.push(self.rounds.finding());
        scan
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let mut devices = self.inner.open(card)?;
        let is_partitioned = devices.len() > 1;
        for device in &mut devices {
            if device.info.partition.is_some() == is_partitioned {
                device.sources.extend(self.counters(device));
            }
        }
        Ok(devices)
    }

    fn close(&self) {
        self.inner.close();
    }
}

struct CounterSource {
    rounds: Arc<Rounds>,
    gpu: GpuId,
    architecture: String,
}

impl Source for CounterSource {
    fn fields(&self) -> Vec<FieldId> {
        self.rounds.counters.iter().map(|counter| counter.field).collect()
    }

    fn slow_period(&self) -> Option<Duration> {
        Some(self.rounds.every)
    }

    fn read(&mut self, _: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        if let Some(counts) = self.rounds.take(self.gpu).transpose()? {
            for counter in &self.rounds.counters {
                readings.number(counter.field, counter.value(&counts, &self.architecture));
            }
        }
        Ok(())
    }
}
