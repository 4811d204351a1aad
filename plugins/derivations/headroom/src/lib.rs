//! How far each device is from slowing down for heat or for power.

use accelmon_sdk::derivation::{Description, Row};
use accelmon_sdk::{Derivation, Field, Result, export, smi};

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Headroom {
    #[serde(skip)]
    inputs: Vec<String>,
}

const POWER: usize = 0;
const POWER_LIMIT: usize = 1;

impl Derivation for Headroom {
    fn describe(&mut self) -> Result<Description> {
        let sensors = smi::fields().into_iter().filter(|field| field.family == "temperature").map(|field| field.name);
        self.inputs = ["power".into(), "power_limit".into()].into_iter().chain(sensors).collect();
        let outputs = vec![
            Field::gauge("thermal_headroom", "celsius", "Degrees left on the sensor nearest its slowdown limit."),
            Field::gauge("power_headroom", "watts", "Power left below the cap."),
        ];
        let summary = "Distance to the thermal and power limits";
        Ok(Description { inputs: self.inputs.clone(), ..Description::new(summary, &[], outputs) })
    }

    fn derive(&mut self, row: Row) -> Result<Vec<Option<f64>>> {
        let power = row.value(POWER_LIMIT).zip(row.value(POWER)).map(|(limit, power)| limit - power);
        Ok(vec![self.thermal(row), power])
    }
}

impl Headroom {
    fn thermal(&self, row: Row) -> Option<f64> {
        let mut least: Option<f64> = None;
        for limit in smi::limits(row.device()).iter().filter(|limit| limit.kind == "critical" && limit.field != "power")
        {
            let Some(input) = self.inputs.iter().position(|name| *name == limit.field) else { continue };
            match row.value(input) {
                Some(degrees) => least = Some(least.unwrap_or(f64::INFINITY).min(limit.value - degrees)),
                None if smi::latest(row.device(), &limit.field) == Err(smi::Absence::Unsupported) => {}
                // The sensor that cannot be read may be the hottest.
                None => return None,
            }
        }
        least
    }
}

export!(derivation: Headroom);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::derivation::Frame;
    use accelmon_sdk::testing::FakeDevice;

    fn derive(device: FakeDevice) -> Vec<Option<f64>> {
        let device = device.limit("temperature_edge", "critical", 100.0).limit("temperature_memory", "critical", 90.0);
        let index = device.install();
        let mut headroom = Headroom::default();
        let inputs = headroom.describe().unwrap().inputs;
        let values: Vec<_> = inputs.iter().map(|name| smi::value(index, name).ok()).collect();
        headroom.derive(Frame::of(index, &values).row(0)).unwrap()
    }

    #[test]
    fn the_nearest_sensor_counts() {
        let device = FakeDevice::new().value("temperature_edge", 80.0).value("temperature_memory", 75.0);
        assert_eq!(derive(device.value("power", 210.0).value("power_limit", 300.0)), [Some(15.0), Some(90.0)]);
    }

    #[test]
    fn an_unreadable_input_gives_no_output() {
        let device =
            FakeDevice::new().value("temperature_edge", 80.0).absent("temperature_memory", smi::Absence::Error);
        assert_eq!(derive(device.value("power", 210.0)), [None, None]);
    }
}
