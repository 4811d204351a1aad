//! Holds each sensor against the limits that the device itself states.

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::smi::{self, Limit};
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, Verdict, export};

/// Firmware holds a running mean to the cap, and lets single readings overshoot it.
const POWER_WINDOW_SECONDS: f64 = 10.0;
const POWER_WARN_RATIO: f64 = 1.1;
const POWER_FAIL_RATIO: f64 = 1.3;

const COOLING: &str = "check airflow, fans and the heat sink";
const SUPPLY: &str = "check the power supply and its cables";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Parameters {}

impl Diagnostic for Parameters {
    fn describe(&mut self) -> Result<Description> {
        Ok(Description::new("Temperatures, voltage and power are within the device's limits"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let device = run.device();
        let status = smi::device_status(device).ok_or("there is no such device")?;
        match status.state.as_str() {
            "up" => {}
            "suspended" => return Ok(Outcome::skip("the device is suspended")),
            state => return Ok(Outcome::new(Verdict::Error, format!("the device is {state}: {}", status.reason))),
        }
        let (mut findings, limits) = (Findings::on(device), smi::limits(device));
        for field in smi::fields().iter().filter(|field| matches!(field.family.as_str(), "temperature" | "voltage")) {
            let bounds: Vec<_> =
                limits.iter().filter(|limit| limit.field == field.name && bound(limit).is_some()).collect();
            if let Some(value) = (!bounds.is_empty()).then(|| findings.value(&field.name)).flatten() {
                findings.measure(&field.name, value, &field.unit);
                worst_breach(value, &field.unit, &bounds).into_iter().for_each(|breach| findings.add(breach));
            }
        }
        if let Some(cap) = findings.value("power_limit").filter(|&cap| cap > 0.0)
            && let Some(recent) = findings.recent("power", POWER_WINDOW_SECONDS)
        {
            let mean = recent.iter().sum::<f64>() / recent.len() as f64;
            findings.measure("power", mean, "watts");
            if mean > cap * POWER_WARN_RATIO {
                let verdict = if mean > cap * POWER_FAIL_RATIO { Verdict::Fail } else { Verdict::Warn };
                findings.add(
                    Outcome::new(verdict, format!("power averages {mean:.0} W against a cap of {cap:.0}"))
                        .action(SUPPLY),
                );
            }
        }
        let passed = match findings.measurements() {
            1 => "1 reading is within its limits".into(),
            count => format!("{count} readings are within their limits"),
        };
        Ok(findings.conclude(&passed, "the device states no limits"))
    }
}

/// The verdict for reaching a limit, and whether it is an upper one.
fn bound(limit: &Limit) -> Option<(Verdict, bool)> {
    match limit.kind.as_str() {
        "emergency" | "critical" => Some((Verdict::Fail, true)),
        "max" => Some((Verdict::Warn, true)),
        "critical_min" => Some((Verdict::Fail, false)),
        "min" => Some((Verdict::Warn, false)),
        _ => None,
    }
}

fn worst_breach(value: f64, unit: &str, limits: &[&Limit]) -> Option<Outcome> {
    let (symbol, action) = if unit == "celsius" { ("C", COOLING) } else { ("V", SUPPLY) };
    let breaches = limits.iter().filter_map(|limit| {
        let (verdict, upper) = bound(limit)?;
        (if upper { value >= limit.value } else { value <= limit.value }).then_some((verdict, limit))
    });
    let (verdict, limit) =
        breaches.max_by_key(|(verdict, limit)| (*verdict == Verdict::Fail, limit.kind == "emergency"))?;
    let text = format!("{} is {value} {symbol}, at or past its {} limit of {}", limit.field, limit.kind, limit.value);
    Some(Outcome::new(verdict, text).action(action))
}

export!(diagnostic: Parameters);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::smi::Absence;
    use accelmon_sdk::testing::FakeDevice;

    fn healthy() -> FakeDevice {
        FakeDevice::new()
            .value("temperature_edge", 60.0)
            .limit("temperature_edge", "max", 85.0)
            .limit("temperature_edge", "critical", 100.0)
            .limit("temperature_edge", "critical_hysteresis", 20.0)
            .value("voltage_core", 0.9)
            .limit("voltage_core", "critical_min", 0.5)
            .value("power", 300.0)
            .value("power_limit", 300.0)
    }

    #[test]
    fn each_planted_fault_gets_its_verdict() {
        let cases = [
            (healthy(), Verdict::Pass, "3 readings"),
            (healthy().history("power", &[280.0, 290.0, 280.0, 400.0]), Verdict::Pass, "3 readings"),
            (healthy().value("temperature_edge", 85.0), Verdict::Warn, "max limit of 85"),
            (healthy().value("temperature_edge", 101.0), Verdict::Fail, "critical limit of 100"),
            (healthy().value("voltage_core", 0.4), Verdict::Fail, "voltage_core is 0.4 V"),
            (healthy().value("power", 340.0), Verdict::Warn, "340 W"),
            (healthy().value("power", 400.0), Verdict::Fail, "400 W"),
            (healthy().absent("temperature_edge", Absence::Stale), Verdict::Error, "stale"),
            (healthy().absent("power", Absence::Error).value("temperature_edge", 101.0), Verdict::Fail, "power cannot"),
            (healthy().state("lost"), Verdict::Error, "lost"),
            (healthy().state("suspended"), Verdict::Skip, "suspended"),
            (FakeDevice::new().value("temperature_edge", 60.0), Verdict::Skip, "no limits"),
        ];
        for (device, verdict, reason) in cases {
            let outcome = Parameters {}.run(&Run::on(device.install())).unwrap();
            assert!(outcome.verdict == verdict && outcome.reason.contains(reason), "{outcome:?}");
        }
    }
}
