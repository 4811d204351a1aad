//! Health check: the device does not stay too hot, or slowed down by heat.

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, Verdict, export, health, smi};

/// A hot spot touches its limit for a moment in normal use, so a sensor must stay there for this long.
const HOT_SECONDS: f64 = 3.0;
const THROTTLED_SECONDS: f64 = 20.0;
const ACTION: &str = "check airflow, fans and the heat sink";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Thermal {}

impl Diagnostic for Thermal {
    fn describe(&mut self) -> Result<Description> {
        Ok(health::every(10.0, "The device is not too hot, nor slowed down by heat"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        if let Some(skip) = health::skip_unless_up(run.device()) {
            return Ok(skip);
        }
        let (mut findings, mut limits) = (Findings::on(run.device()), smi::limits(run.device()));
        limits.retain(|limit| {
            limit.field.starts_with("temperature_") && matches!(&*limit.kind, "max" | "critical" | "emergency")
        });
        limits.sort_by(|a, b| a.field.cmp(&b.field).then(b.value.total_cmp(&a.value)));
        for limits in limits.chunk_by(|a, b| a.field == b.field) {
            let sensor = &limits[0].field;
            let Some(coolest) =
                findings.recent(sensor, HOT_SECONDS).and_then(|values| values.into_iter().reduce(f64::min))
            else {
                continue;
            };
            findings.measure(sensor, coolest, "celsius");
            if let Some(limit) = limits.iter().find(|limit| coolest >= limit.value) {
                let verdict = if limit.kind == "max" { Verdict::Warn } else { Verdict::Fail };
                let reason = format!("{sensor} stays at or past its {} limit of {} C", limit.kind, limit.value as i32);
                findings.add(Outcome::new(verdict, reason).action(ACTION));
            }
        }
        if let Ok(flags) = smi::recent(run.device(), "throttled_thermal", THROTTLED_SECONDS) {
            let share = flags.iter().sum::<f64>() / flags.len() as f64;
            findings.measure("throttled", share, "ratio");
            if share >= 0.5 {
                findings.add(Outcome::warn("heat has been holding its clocks down").action(ACTION));
            }
        }
        Ok(findings.conclude("temperatures are within their limits", "the device states no temperature limits"))
    }
}

export!(diagnostic: Thermal);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::testing::FakeDevice;

    #[test]
    fn heat_counts_when_it_lasts() {
        let edge = |degrees: &[f64]| {
            let device = FakeDevice::new().history("temperature_edge", degrees);
            device.limit("temperature_edge", "critical", 100.0).limit("temperature_edge", "max", 87.0)
        };
        for (device, verdict) in [
            (edge(&[80.0, 101.0]), Verdict::Pass),
            (edge(&[88.0, 101.0]), Verdict::Warn),
            (edge(&[100.0, 101.0]), Verdict::Fail),
            (edge(&[80.0]).history("throttled_thermal", &[0.0, 0.0, 1.0]), Verdict::Pass),
            (edge(&[80.0]).history("throttled_thermal", &[0.0, 1.0, 1.0]), Verdict::Warn),
        ] {
            assert_eq!(Thermal {}.run(&Run::on(device.install())).unwrap().verdict, verdict);
        }
    }
}
