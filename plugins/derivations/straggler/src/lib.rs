//! How far a busy device sits from the median of the other busy devices of its model.

use accelmon_sdk::derivation::{Description, Frame, Row};
use accelmon_sdk::{Derivation, Field, Result, export, smi};
use std::collections::BTreeMap;

const INPUTS: [&str; 5] = ["utilization", "clock_core", "power", "temperature_junction", "temperature_edge"];
const BUSY: f64 = 0.5;
/// The position of the temperature in what `readings` returns.
const TEMPERATURE: usize = 2;

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Straggler {
    /// Each device's model; none for a partition.
    #[serde(skip)]
    models: BTreeMap<u32, Option<String>>,
    /// For each model in this frame, its busy devices' clocks, powers and temperatures, sorted.
    #[serde(skip)]
    peers: BTreeMap<String, [Vec<f64>; 3]>,
}

impl Derivation for Straggler {
    fn describe(&mut self) -> Result<Description> {
        let outputs = vec![
            Field::gauge(
                "straggler_clock",
                "ratio",
                "A busy device's clock against its peers' median; -0.1 is 10% slower.",
            ),
            Field::gauge("straggler_power", "ratio", "A busy device's power against its peers' median."),
            Field::gauge(
                "straggler_temperature",
                "celsius",
                "How much hotter a busy device is than its peers' median.",
            ),
        ];
        Ok(Description::new("A busy device against its peers of the same model", &INPUTS, outputs))
    }

    fn derive(&mut self, row: Row) -> Result<Vec<Option<f64>>> {
        if row.device() == row.frame().devices[0] {
            self.gather(row.frame());
        }
        let peers = self.models[&row.device()].as_ref().and_then(|model| self.peers.get(model));
        let distances = readings(row).into_iter().enumerate().map(|(quantity, own)| {
            let median = median_without(&peers?[quantity], own?)?;
            let own = own?;
            if quantity == TEMPERATURE { Some(own - median) } else { (median > 0.0).then(|| (own - median) / median) }
        });
        Ok(distances.collect())
    }
}

impl Straggler {
    fn gather(&mut self, frame: &Frame) {
        self.peers.clear();
        for row in frame.rows() {
            let describe = || {
                smi::describe_device(row.device()).filter(|device| device.parent.is_none()).map(|device| device.model)
            };
            let model = self.models.entry(row.device()).or_default();
            // A device that has not been read yet may not know its real model.
            if model.is_none() && row.value(0).is_some() {
                *model = describe();
            }
            if let Some(model) = model.clone() {
                let columns = self.peers.entry(model).or_default().iter_mut();
                for (column, value) in columns.zip(readings(row)) {
                    if let Some(value) = value {
                        column.push(value);
                    }
                }
            }
        }
        for column in self.peers.values_mut().flatten() {
            column.sort_unstable_by(f64::total_cmp);
        }
    }
}

/// Clock, power and temperature, if the device is busy.
fn readings(row: Row) -> [Option<f64>; 3] {
    [row.value(1), row.value(2), row.value(3).or(row.value(4))]
        .map(|value| value.filter(|_| row.value(0) >= Some(BUSY)))
}

/// The median of `sorted` with one occurrence of `own` left out.
fn median_without(sorted: &[f64], own: f64) -> Option<f64> {
    let skipped = sorted.partition_point(|&value| value < own);
    let others = sorted.len().checked_sub(1)?;
    let nth = |rank: usize| sorted[rank + usize::from(rank >= skipped)];
    Some(nth(others.checked_sub(1)? / 2).midpoint(nth(others / 2)))
}

export!(derivation: Straggler);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::derivation::Column;
    use accelmon_sdk::testing::FakeDevice;

    #[test]
    fn only_busy_devices_of_one_model_are_compared() {
        let nan = f64::NAN;
        let devices = [
            ("A", [1.0, 2000.0, 500.0, 70.0, 50.0]),
            ("A", [1.0, 2000.0, nan, 72.0, 50.0]),
            ("A", [0.9, 1500.0, 400.0, 91.0, 50.0]),
            ("A", [0.0, 100.0, 50.0, 30.0, 30.0]),
            ("B", [1.0, 900.0, 100.0, nan, 60.0]),
        ];
        for (model, _) in devices {
            let mut fake = FakeDevice::new();
            fake.device.model = model.into();
            fake.install();
        }
        let column = |input| Column {
            times: vec![0.0; 5],
            values: devices.iter().map(|(_, values): &(_, [f64; 5])| values[input]).collect(),
        };
        let frame = Frame { time: 0.0, devices: (0..5).collect(), inputs: (0..5).map(column).collect() };
        let mut straggler = Straggler::default();
        let outputs: Vec<_> = frame.rows().map(|row| straggler.derive(row).unwrap()).collect();
        assert_eq!(outputs[2], [Some(-0.25), Some(-0.2), Some(20.0)]);
        assert_eq!((outputs[1][1], &outputs[3], &outputs[4]), (None, &vec![None; 3], &vec![None; 3]));
    }
}
