//! Finds out which calls a device supports, and serves them as one fast and one slow source.

use super::Gpu;
use super::call::{Call, Pace};
use super::events::XidEvents;
use super::liveness::{self, VITAL_FIELDS};
use accelmon_core::driver::{Outage, Readings, Source};
use accelmon_core::{Absence, FieldId};
use std::sync::Arc;
use std::time::Duration;

const SLOW_PERIOD: Duration = Duration::from_secs(5);

/// Tries each call once. `instance` is the UUID of a MIG device.
pub fn open(gpu: &Arc<Gpu>, calls: Vec<Call>, instance: Option<&str>) -> anyhow::Result<Vec<Box<dyn Source>>> {
    if instance.is_none()
        && let Some(outage) = liveness::outage(gpu)
    {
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
        match call.pace {
            _ if call.fields.is_empty() => {}
            Pace::Slow => slow.push(call),
            Pace::Fast | Pace::Once => fast.push(call),
        }
    }
    let source = |(calls, slow_period): (Vec<Call>, Option<_>)| -> Box<dyn Source> {
        let xids = (instance.is_none() && slow_period.is_none()).then(|| XidEvents::subscribe(gpu)).flatten();
        Box::new(NvmlSource {
            gpu: gpu.clone(),
            instance: instance.map(Into::into),
            calls,
            slow_period,
            xids,
            is_lost: false,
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

struct NvmlSource {
    gpu: Arc<Gpu>,
    instance: Option<String>,
    calls: Vec<Call>,
    slow_period: Option<Duration>,
    xids: Option<XidEvents>,
    is_lost: bool,
    outage: Option<Outage>,
}

impl Source for NvmlSource {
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
        if let Some(xids) = &mut self.xids {
            xids.collect(readings);
        }
        // A lost GPU must answer every call. Otherwise a watch on a cached constant would make it look up again.
        let is_wanted =
            |call: &&Call| self.is_lost || call.fields.iter().any(|field| wanted.binary_search(field).is_ok());
        let outcome = self.calls.iter().filter(is_wanted).try_for_each(|call| run(call, &self.gpu, readings));
        self.is_lost = outcome.is_err();
        if readings.has_value(&VITAL_FIELDS) {
            self.outage = None;
        } else if !self.is_lost && wanted.iter().any(|field| VITAL_FIELDS.contains(field)) {
            self.outage = liveness::outage(&self.gpu);
        }
        outcome
    }

    fn outage(&self) -> Option<Outage> {
        self.outage.clone()
    }
}
