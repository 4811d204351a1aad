//! Health check: the board does not hold the clocks down, and the cap holds the power. Running at the cap is healthy.

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, export, health, smi};

const BRAKE_SECONDS: f64 = 3.0;
/// Long enough for the firmware to follow a cap that has just been lowered.
const OVER_CAP_SECONDS: f64 = 30.0;
const OVER_CAP_RATIO: f64 = 1.3;
const ACTION: &str = "check the power supply, its cables and the chassis' power limits";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Power {}

impl Diagnostic for Power {
    fn describe(&mut self) -> Result<Description> {
        Ok(health::every(10.0, "No power brake or hardware slowdown, and the cap holds"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        if let Some(skip) = health::skip_unless_up(run.device()) {
            return Ok(skip);
        }
        let mut findings = Findings::on(run.device());
        // It may come from two readings of a counter, so having none yet is no error.
        if let Ok(flags) = smi::recent(run.device(), "throttled_hardware", BRAKE_SECONDS) {
            let is_braked = flags.iter().all(|&flag| flag > 0.0);
            findings.measure("throttled_hardware", is_braked.into(), "");
            if is_braked {
                findings.add(Outcome::warn("the hardware is holding its clocks down").action(ACTION));
            }
        }
        let mut extreme =
            |field, pick: fn(f64, f64) -> f64| findings.recent(field, OVER_CAP_SECONDS)?.into_iter().reduce(pick);
        if let Some((least, cap)) = extreme("power", f64::min).zip(extreme("power_limit", f64::max)) {
            findings.measure("least_power", least, "watts");
            if cap > 0.0 && least > cap * OVER_CAP_RATIO {
                findings
                    .add(Outcome::warn(format!("power stays far above its cap of {} W", cap as u32)).action(ACTION));
            }
        }
        Ok(findings.conclude("power is under control", "the device reports neither a cap nor throttling"))
    }
}

export!(diagnostic: Power);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::Verdict::{Pass, Warn};
    use accelmon_sdk::testing::FakeDevice;

    #[test]
    fn the_cap_is_no_fault_and_a_brake_is() {
        let at =
            |watts| FakeDevice::new().value("power", watts).value("power_limit", 700.0).value("throttled_power", 1.0);
        for (device, verdict) in [
            (at(705.0), Pass),
            (at(1000.0), Warn),
            (at(300.0).history("throttled_hardware", &[0.0, 1.0]), Pass),
            (at(300.0).history("throttled_hardware", &[1.0, 1.0]), Warn),
        ] {
            assert_eq!(Power {}.run(&Run::on(device.install())).unwrap().verdict, verdict);
        }
    }
}
