//! Time and energy spent while some process holds a device that does no work.

use accelmon_sdk::derivation::{Description, Row};
use accelmon_sdk::{Derivation, Field, Result, export, smi};
use std::collections::BTreeMap;

/// A longer gap between two samples is not counted, since nothing is known of it.
const MAX_GAP_SECONDS: f64 = 60.0;

// The positions of the inputs.
const PROCESSES: usize = 0;
const UTILIZATION: usize = 1;
const POWER: usize = 2;

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Waste {
    idle_below: f64,
    #[serde(skip)]
    totals: BTreeMap<u32, Totals>,
}

#[derive(Default)]
struct Totals {
    /// The time of the last utilization sample counted, if the device was held then.
    reached: Option<f64>,
    seconds: f64,
    joules: f64,
}

impl Default for Waste {
    fn default() -> Self {
        Self { idle_below: 0.05, totals: BTreeMap::new() }
    }
}

impl Derivation for Waste {
    fn describe(&mut self) -> Result<Description> {
        if !(0.0..=1.0).contains(&self.idle_below) {
            return Err("[config] idle_below: it is a utilization, from 0 to 1".into());
        }
        let outputs = vec![
            Field::counter("wasted_time", "seconds", "Time in which the device was held by a process, and idle."),
            Field::counter("wasted_energy", "joules", "Energy used while the device was held by a process, and idle."),
        ];
        Ok(Description::new("Time and energy spent held but idle", &["processes", "utilization", "power"], outputs))
    }

    fn derive(&mut self, row: Row) -> Result<Vec<Option<f64>>> {
        let totals = self.totals.entry(row.device()).or_default();
        let Some((processes, now)) = row.value(PROCESSES).zip(row.time(UTILIZATION)) else {
            totals.reached = None;
            return Ok(vec![None, None]);
        };
        let is_held = processes > 0.0;
        let previously_reached = totals.reached;
        totals.reached = is_held.then_some(now);
        if let Some(mut reached) = previously_reached
            && is_held
            && (0.0..=MAX_GAP_SECONDS).contains(&(now - reached))
        {
            // Every sample since the last call counts, so a short burst of work is not taken for idleness.
            let window = now - reached + 1.0;
            let loads = smi::history(row.device(), "utilization", window);
            let powers = smi::history(row.device(), "power", window);
            let earlier = loads.times.into_iter().zip(loads.values).filter(|&(time, _)| time < now);
            for (time, load) in earlier.chain(row.value(UTILIZATION).map(|load| (now, load))) {
                let seconds = if load < self.idle_below { (time - reached).max(0.0) } else { 0.0 };
                let watts =
                    powers.times.partition_point(|&at| at <= time).checked_sub(1).map(|last| powers.values[last]);
                totals.seconds += seconds;
                totals.joules += seconds * watts.or(row.value(POWER)).unwrap_or(0.0);
                reached = reached.max(time);
            }
        }
        Ok(vec![Some(totals.seconds), row.value(POWER).map(|_| totals.joules)])
    }
}

export!(derivation: Waste);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::derivation::Frame;
    use accelmon_sdk::testing::{FakeDevice, change};

    #[test]
    fn only_time_that_is_both_held_and_idle_counts() {
        let device = FakeDevice::new().install();
        let mut waste = Waste::default();
        let mut at = |time: f64, processes, load, watts| {
            let mut frame = Frame::of(device, &[processes, Some(load), watts]);
            frame.inputs[1].times[0] = time;
            waste.derive(frame.row(0)).unwrap()
        };
        assert_eq!(at(0.0, Some(1.0), 0.0, Some(60.0)), [Some(0.0), Some(0.0)]);
        change(device, |fake| {
            fake.history("utilization", &[0.0, 0.0, 1.0, 0.0, 0.0]).history("power", &[60.0, 60.0, 400.0, 70.0, 60.0])
        });
        assert_eq!(at(4.0, Some(1.0), 0.0, Some(60.0)), [Some(3.0), Some(190.0)]);
        assert_eq!(at(9.0, Some(0.0), 0.0, Some(60.0)), [Some(3.0), Some(190.0)]);
        assert_eq!(at(14.0, None, 0.0, Some(60.0)), [None, None]);
        assert_eq!(at(19.0, Some(1.0), 0.0, None), [Some(3.0), None]);
        assert_eq!(at(900.0, Some(1.0), 0.0, Some(60.0)), [Some(3.0), Some(190.0)]);
    }
}
