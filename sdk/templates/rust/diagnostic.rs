//! Fails a device that is hotter than a limit.

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, Verdict, export, smi};

/// Its fields are the keys of the sidecar's `[config]` table.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Temperature {
    limit: Option<f64>,
}

impl Diagnostic for Temperature {
    fn describe(&mut self) -> Result<Description> {
        Ok(Description::new("The device is not too hot"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let limit = self.limit.unwrap_or(90.0);
        // Some devices have only the second sensor.
        for sensor in ["temperature_edge", "temperature_junction"] {
            if let Some(degrees) = smi::read(run.device(), sensor)? {
                let verdict = if degrees > limit { Verdict::Fail } else { Verdict::Pass };
                let reason = format!("{degrees} C, limit {limit} C");
                return Ok(Outcome::new(verdict, reason).measured("temperature", degrees, "celsius"));
            }
        }
        Ok(Outcome::skip("the device has no temperature sensor"))
    }
}

export!(diagnostic: Temperature);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::testing::FakeDevice;

    fn verdict(device: FakeDevice) -> Verdict {
        Temperature { limit: None }.run(&Run::on(device.install())).unwrap().verdict
    }

    #[test]
    fn only_a_hot_device_fails() {
        assert_eq!(verdict(FakeDevice::new().value("temperature_edge", 60.0)), Verdict::Pass);
        assert_eq!(verdict(FakeDevice::new().value("temperature_edge", 95.0)), Verdict::Fail);
        assert_eq!(verdict(FakeDevice::new()), Verdict::Skip);
    }
}
