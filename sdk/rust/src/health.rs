//! For diagnostics that run on a schedule, and whose warnings and failures open incidents.

pub use crate::bindings::host::health::{Binding, BusDevice, UnacknowledgedEvent};
pub use crate::host::health::{
    acknowledged, allow_either_scope, bus, check_node_too, down_for, mark_lasting, mark_until_tested, refresh_readings,
    run_again, schedule, unacknowledged_events, unreached, watch_devices,
};

use crate::bindings::host::health::{DeviceMeasurement, DeviceOutcome, DeviceVerdict};
use crate::diagnostic::{Description, Measurement};
use crate::{Outcome, Result, Verdict, daemon, smi, state};
use std::collections::BTreeMap;

/// Describes a check of each device that runs this often, and in `accelmon diag` only by name.
pub fn every(seconds: f64, summary: &str) -> Description {
    schedule(seconds);
    Description { level: 0, ..Description::new(summary) }
}

/// A skip, if the device is not up. The `presence` check reports that, so other checks need not repeat it.
pub fn skip_unless_up(device: u32) -> Option<Outcome> {
    let state = smi::device_status(device).map_or("gone".into(), |status| status.state);
    (state != "up").then(|| Outcome::skip(format!("the device is {state}")))
}

/// With node scope, gives one of the run's devices a verdict of its own. `lasting` is as [`mark_lasting`].
pub fn judge_device(device: u32, outcome: Outcome, lasting: bool) -> Result<()> {
    let Outcome { verdict, reason, action, measurements } = outcome;
    let verdict = match verdict {
        Verdict::Pass => DeviceVerdict::Pass,
        Verdict::Warn => DeviceVerdict::Warn,
        Verdict::Fail => DeviceVerdict::Fail,
        Verdict::Skip => DeviceVerdict::Skip,
        Verdict::Error => DeviceVerdict::Error,
    };
    let convert = |Measurement { name, value, unit }| DeviceMeasurement { name, value, unit };
    let measurements = measurements.into_iter().map(convert).collect();
    Ok(crate::host::health::judge_device(device, &DeviceOutcome { verdict, reason, action, measurements, lasting })?)
}

/// Numbers that a check remembers about a device, or the node, across runs and restarts.
pub struct Memory {
    key: String,
    saved: Option<String>,
    numbers: BTreeMap<String, f64>,
    /// The operator has acknowledged this check's incident since the last run.
    pub newly_acknowledged: bool,
}

impl Memory {
    pub fn of(device: Option<u32>) -> Result<Self> {
        const ACKNOWLEDGED: &str = "acknowledged";
        let key = device.and_then(smi::describe_device).map_or("node".into(), |device| device.id);
        let saved = state::get(&key)?;
        let mut numbers = BTreeMap::new();
        for line in saved.as_deref().unwrap_or_default().lines() {
            // A number is saved as its bits in hexadecimal. That is exact, and keeps the code that prints and parses
            // decimals out of every check.
            if let Some((name, bits)) = line.rsplit_once('=')
                && let Ok(bits) = u64::from_str_radix(bits, 16)
            {
                numbers.insert(name.into(), f64::from_bits(bits));
            }
        }
        let mut newly_acknowledged = false;
        if let Some(time) = acknowledged(device) {
            let previous_time = numbers.insert(ACKNOWLEDGED.into(), time);
            newly_acknowledged = previous_time != Some(time);
        }
        Ok(Self { key, saved, numbers, newly_acknowledged })
    }

    pub fn get(&self, name: &str) -> Option<f64> {
        self.numbers.get(name).copied()
    }

    pub fn set(&mut self, name: &str, value: f64) {
        self.numbers.insert(name.into(), value);
    }

    /// The highest value seen since the last acknowledgement, this one included.
    pub fn best(&mut self, name: &str, value: f64) -> f64 {
        let best = self.get(name).filter(|_| !self.newly_acknowledged).map_or(value, |best| best.max(value));
        self.set(name, best);
        best
    }

    /// The highest reading since a fault began, or 0 without one. It keeps a reason from changing at every run.
    pub fn peak_while(&mut self, is_faulty: bool, name: &str, reading: f64) -> f64 {
        let peak = if is_faulty { self.best(name, reading) } else { 0.0 };
        self.set(name, peak);
        peak
    }

    /// Like [`Memory::best`], for a value that should not fall. An acknowledgement accepts what the last run saw, and
    /// not a fall since then, which the operator cannot have known of.
    pub fn baseline(&mut self, name: &str, value: f64) -> f64 {
        let last_name = format!("{name} last");
        let earlier = self.get(if self.newly_acknowledged { &last_name } else { name });
        let baseline = earlier.map_or(value, |earlier| earlier.max(value));
        self.set(name, baseline);
        self.set(&last_name, value);
        baseline
    }

    /// Whether the node has rebooted since the last call with this name.
    pub fn has_rebooted(&mut self, name: &str) -> bool {
        let boot = boot_number();
        let previous_boot = self.numbers.insert(format!("{name} boot"), boot);
        previous_boot.is_some_and(|previous| previous != boot)
    }

    /// How much a counter has grown since it was first seen or last acknowledged, across its resets. It takes the
    /// counter to start from zero at each boot.
    pub fn growth(&mut self, name: &str, value: f64) -> f64 {
        let grown_name = format!("{name} grown");
        let grown = self.get(&grown_name).filter(|_| !self.newly_acknowledged).unwrap_or_default();
        let has_rebooted = self.has_rebooted(name);
        let step = self.get(name).map_or(0.0, |last| if has_rebooted || value < last { value } else { value - last });
        self.set(name, value);
        self.set(&grown_name, grown + step);
        grown + step
    }

    /// Writes only if something has changed. A failure goes to the log, since it must not hide a verdict.
    pub fn save(self) {
        let text: String = self.numbers.iter().map(|(name, value)| format!("{name}={:x}\n", value.to_bits())).collect();
        if text != self.saved.unwrap_or_default()
            && let Err(error) = state::set(&self.key, &text)
        {
            crate::log::write(crate::log::Level::Error, &error);
        }
    }
}

/// The boot's id as a number that a `Memory` can hold.
fn boot_number() -> f64 {
    daemon::boot_id().bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())).into()
}
