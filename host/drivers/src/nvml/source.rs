//! Finds out which calls a device supports, and serves them as one fast and one slow source.

use super::Gpu;
use super::call::{Call, Pace};
use super::events::Xids;
use super::liveness::{self, VITAL_FIELDS};
use accelmon_core::driver::{Outage, Readings, Source};
use accelmon_core::{Absence, FieldId};
use std::sync::Arc;
use std::time::Duration;

const SLOW_PERIOD: Duration = Duration::from_secs(5);

/// Tries each call once. `instance` is the UUID of a MIG device.
pub fn open(gpu: &Arc<Gpu>, calls: Vec<Call>, instance: Option<&str>) -> anyhow::Result<Vec<Box<dyn Source>>> {
    if let Some(outage) = instance.is_none().then(|| liveness::outage(gpu)).flatten() {
        return Err(outage.into());
    }
    let mut fast = Vec::new();
    let mut slow = Vec::new();
    for mut call in calls {
        let mut trial = Readings::default();
        run(&call, gpu, &mut trial).map_err(|_| liveness::GONE)?;
        trial.values.retain(|(_, reading)| *reading != Err(Absence::Unsupported));
        call.fields = trial.values.iter().map(|&(field, _)| field).collect();
        if call.pace == Pace::Once && trial.values.iter().all(|(_, reading)| reading.is_ok()) {
            call.read = Box::new(move |_, readings| {
                readings.values.extend_from_slice(&trial.values);
                Ok(())
            });
        }
        if !call.fields.is_empty() {
            if call.pace == Pace::Slow { &mut slow } else { &mut fast }.push(call);
        }
    }
    let source = |(calls, slow_period): (Vec<Call>, Option<_>)| -> Box<dyn Source> {
        let xids = (instance.is_none() && slow_period.is_none()).then(|| Xids::subscribe(gpu)).flatten();
        Box::new(Calls {
            gpu: gpu.clone(),
            instance: instance.map(Into::into),
            calls,
            slow_period,
            xids,
            lost: false,
            outage: None,
        })
    };
    Ok([(fast, None), (slow, Some(SLOW_PERIOD))]
        .into_iter()
        .filter(|(calls, _)| !calls.is_empty())
        .map(source)
        .collect())
}

/// Fails only for a lost device. Any other error costs just the call's own fields.
fn run(call: &Call, gpu: &Gpu, readings: &mut Readings) -> Result<(), Absence> {
    match (call.read)(gpu, readings) {
        Err(Absence::Lost) => return Err(Absence::Lost),
        Err(absence) => call.fields.iter().for_each(|&field| readings.number(field, Err(absence))),
        Ok(()) => {}
    }
    Ok(())
}

struct Calls {
    gpu: Arc<Gpu>,
    instance: Option<String>,
    calls: Vec<Call>,
    slow_period: Option<Duration>,
    xids: Option<Xids>,
    lost: bool,
    outage: Option<Outage>,
}

impl Source for Calls {
    fn fields(&self) -> Vec<FieldId> {
        self.calls.iter().flat_map(|call| &call.fields).copied().collect()
    }

    fn slow_period(&self) -> Option<Duration> {
        self.slow_period
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        // NVML hands a destroyed instance's handle to the next one that is made.
        if self.instance.is_some() && self.gpu.uuid().ok() != self.instance {
            return Err(Absence::Lost);
        }
        self.xids.iter_mut().for_each(|xids| xids.collect(readings));
        // A lost GPU has to pass every call, or a watch on a constant would bring it back.
        let is_wanted = |call: &&Call| self.lost || call.fields.iter().any(|field| wanted.binary_search(field).is_ok());
        let outcome = self.calls.iter().filter(is_wanted).try_for_each(|call| run(call, &self.gpu, readings));
        self.lost = outcome.is_err();
        if readings.has_value(&VITAL_FIELDS) {
            self.outage = None;
        } else if !self.lost && wanted.iter().any(|field| VITAL_FIELDS.contains(field)) {
            self.outage = liveness::outage(&self.gpu);
        }
        outcome
    }

    fn outage(&self) -> Option<Outage> {
        self.outage.clone()
    }
}
