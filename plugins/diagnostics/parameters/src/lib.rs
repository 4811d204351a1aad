//! Holds each sensor against the limits that the device itself states.

mod config;

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::smi::{self, Limit};
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, Severity, Verdict, export};
use config::Parameters;

const BOUNDS: [&str; 5] = ["min", "max", "critical_min", "critical", "emergency"];
const COOLING: &str = "check airflow, fans and the heat sink";
const SUPPLY: &str = "check the power supply and its cables";

impl Diagnostic for Parameters {
    fn describe(&mut self) -> Result<Description> {
        self.validate()?;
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
        let mut findings = Findings::on(device);
        let limits = smi::limits(device);
        for field in smi::fields().iter().filter(|field| matches!(field.family.as_str(), "temperature" | "voltage")) {
            let bounds: Vec<_> =
                limits.iter().filter(|limit| limit.field == field.name && BOUNDS.contains(&&*limit.kind)).collect();
            if !bounds.is_empty()
                && let Some(value) = findings.value(&field.name)
            {
                findings.measure(&field.name, value, &field.unit);
                self.check_sensor(&field.family, value, &bounds, &mut findings);
            }
        }
        if let Some(cap) = findings.value("power_limit").filter(|&cap| cap > 0.0)
            && let Some(recent) = findings.recent("power", self.power_seconds)
        {
            let mean = recent.iter().sum::<f64>() / recent.len() as f64;
            findings.measure("power", mean, "watts");
            if mean > cap * self.over_cap_ratio {
                let is_far = mean > cap * self.far_over_cap_ratio;
                let severity = if is_far { self.severity.far_over_cap } else { self.severity.over_cap };
                findings.report(severity, format!("power averages {mean:.0} W against a cap of {cap:.0}"), SUPPLY);
            }
        }
        let passed = match findings.measurements() {
            1 => "1 reading is within its limits".into(),
            count => format!("{count} readings are within their limits"),
        };
        Ok(findings.conclude(&passed, "the device states no limits"))
    }
}

impl Parameters {
    fn check_sensor(&self, family: &str, value: f64, limits: &[&Limit], findings: &mut Findings) {
        let is_temperature = family == "temperature";
        let find = |kind| limits.iter().copied().find(|limit| limit.kind == kind);
        let breaches = BOUNDS.into_iter().filter_map(find).filter(|limit| is_reached(limit, value));
        let mut breaches: Vec<_> =
            breaches.map(|limit| (self.severity_of(limit, is_temperature), "at or past", limit)).collect();
        let critical = find("critical");
        let emergency = find("emergency");
        let overheated_from =
            self.overheated_from(critical.map(|limit| limit.value), emergency.map(|limit| limit.value));
        if is_temperature && overheated_from.is_some_and(|from| value >= from) {
            let near = emergency.filter(|limit| value >= limit.value - self.under_emergency_celsius);
            if let Some(limit) = critical {
                breaches.push((self.severity.overheated, "well past", limit));
            }
            if let Some(limit) = near {
                breaches.push((self.severity.overheated, "near or past", limit));
            }
        }
        let Some((severity, place, limit)) = breaches.into_iter().max_by_key(|&(severity, ..)| severity) else {
            return;
        };
        let (symbol, action) = if is_temperature { ("C", COOLING) } else { ("V", SUPPLY) };
        let reason =
            format!("{} is {value} {symbol}, {place} its {} limit of {}", limit.field, limit.kind, limit.value);
        findings.report(severity, reason, action);
    }

    fn severity_of(&self, limit: &Limit, is_temperature: bool) -> Severity {
        match limit.kind.as_str() {
            "min" | "max" => self.severity.out_of_range,
            _ if !is_temperature => self.severity.critical_voltage,
            "emergency" => self.severity.overheated,
            _ => self.severity.at_critical,
        }
    }

    /// The temperature from which throttling no longer protects the device. It is always above the critical limit.
    fn overheated_from(&self, critical: Option<f64>, emergency: Option<f64>) -> Option<f64> {
        let past_throttling = critical.map(|limit| limit + self.over_critical_celsius);
        let near_shutdown = emergency.map(|limit| limit - self.under_emergency_celsius);
        let lowest = past_throttling.into_iter().chain(near_shutdown).reduce(f64::min)?;
        Some(critical.map_or(lowest, |limit| lowest.max(limit + 1.0)))
    }
}

fn is_reached(limit: &Limit, value: f64) -> bool {
    if limit.kind.ends_with("min") { value <= limit.value } else { value >= limit.value }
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
        let near_shutdown = healthy().limit("temperature_edge", "emergency", 104.0).value("temperature_edge", 102.0);
        let cases = [
            (healthy(), Verdict::Pass, "3 readings"),
            (healthy().history("power", &[280.0, 290.0, 280.0, 400.0]), Verdict::Pass, "3 readings"),
            (healthy().value("temperature_edge", 85.0), Verdict::Warn, "max limit of 85"),
            (healthy().value("temperature_edge", 100.0), Verdict::Warn, "critical limit of 100"),
            (healthy().value("temperature_edge", 105.0), Verdict::Fail, "105 C, well past its critical limit of 100"),
            (near_shutdown, Verdict::Fail, "emergency limit of 104"),
            (healthy().value("voltage_core", 0.4), Verdict::Fail, "voltage_core is 0.4 V"),
            (healthy().value("power", 340.0), Verdict::Warn, "340 W"),
            (healthy().value("power", 400.0), Verdict::Fail, "400 W"),
            (healthy().absent("temperature_edge", Absence::Stale), Verdict::Error, "stale"),
            (healthy().absent("power", Absence::Error).value("temperature_edge", 105.0), Verdict::Fail, "power cannot"),
            (healthy().state("lost"), Verdict::Error, "lost"),
            (healthy().state("suspended"), Verdict::Skip, "suspended"),
            (FakeDevice::new().value("temperature_edge", 60.0), Verdict::Skip, "no limits"),
        ];
        for (device, verdict, reason) in cases {
            let outcome = Parameters::default().run(&Run::on(device.install())).unwrap();
            assert!(outcome.verdict == verdict && outcome.reason.contains(reason), "{outcome:?}");
        }
    }
}
