//! The library's sources, in the daemon.

use super::Question;
use crate::amdgpu::SleepGuard;
use crate::vendor::Switchboard;
use accelmon_core::driver::{Readings, Source};
use accelmon_core::{Absence, FieldId, PciAddress};
use std::sync::Arc;
use std::time::Duration;

const EXTRAS_PERIOD: Duration = Duration::from_secs(1);

/// The way to one GPU in the library, which would wake a sleeping card.
pub struct Access {
    pub switchboard: Arc<Switchboard>,
    pub gpu: PciAddress,
    pub sleep: SleepGuard,
}

impl Access {
    fn insist(&self, question: &Question) -> Result<Readings, Absence> {
        self.switchboard.insist(&format!("the GPU at {}", self.gpu), question)
    }
}

/// A sysfs source, some of whose fields the library has taken over.
pub struct Overlay {
    pub access: Access,
    pub sysfs: Box<dyn Source>,
    pub taken: Vec<FieldId>,
}

impl Source for Overlay {
    fn fields(&self) -> Vec<FieldId> {
        self.sysfs.fields()
    }

    fn slow_period(&self) -> Option<Duration> {
        self.sysfs.slow_period()
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        self.access.sleep.ensure_awake()?;
        let (taken, rest): (Vec<_>, Vec<_>) = wanted.iter().partition(|field| self.taken.contains(field));
        self.sysfs.read(&rest, readings)?;
        readings.values.retain(|(field, _)| !self.taken.contains(field));
        if !taken.is_empty() {
            readings.values.extend(self.access.insist(&Question::Read(self.access.gpu, Some(taken)))?.values);
        }
        Ok(())
    }
}

/// KFD's events and the XGMI counters. As a slow source, it can neither delay the card nor decide its state.
pub struct Extras {
    pub access: Access,
    pub process_events: bool,
    pub fields: Vec<FieldId>,
}

impl Source for Extras {
    fn fields(&self) -> Vec<FieldId> {
        self.fields.clone()
    }

    fn slow_period(&self) -> Option<Duration> {
        Some(EXTRAS_PERIOD)
    }

    fn read(&mut self, _: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        self.access.sleep.ensure_awake()?;
        let question = Question::Extras { gpu: self.access.gpu, process_events: self.process_events };
        *readings = self.access.insist(&question)?;
        Ok(())
    }
}
