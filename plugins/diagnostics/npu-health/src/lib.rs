//! Health check: an NPU's driver holds no serious fault against it, and a network link that has been up still is.

mod config;

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::events::{self, FaultClass};
use accelmon_sdk::health::{self, Memory};
use accelmon_sdk::smi::{self, Absence};
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, Verdict, export};
use config::NpuHealth;

const RESET: &str = "drain the node and reset the NPU; if it happens again, replace it";
const LOOK_UP: &str = "look the code up with `accelmon events`; reset the NPU when it is idle if the code stays";

impl Diagnostic for NpuHealth {
    fn describe(&mut self) -> Result<Description> {
        let summary = "An NPU's driver holds it to be healthy, and its network link is up";
        Ok(Description { level: 1, ..health::every(10.0, summary) })
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let device = run.device();
        if let Some(skip) = health::skip_unless_up(device) {
            return Ok(skip);
        }
        let mut findings = Findings::on(device);
        let level = findings.value("health_level");
        if let Some(level) = level {
            findings.measure("health_level", level, "");
        }
        let codes = active_codes(device, &mut findings);
        // Huawei judges by code: some of the lowest severity need a reset, and some major ones need nothing.
        if codes.is_empty() {
            self.check_level(level.unwrap_or(0.0) as u32, &mut findings);
        } else {
            self.check_codes(device, &codes, &mut findings);
        }
        self.check_network(device, &mut findings)?;
        let passed = if codes.is_empty() { "the driver reports no alarm" } else { "its error codes need no action" };
        Ok(findings.conclude(passed, "the device reports no health level"))
    }
}

impl NpuHealth {
    fn check_level(&self, level: u32, findings: &mut Findings) {
        let (severity, name) = match level {
            0 => return,
            1 => (self.severity.minor_alarm, "minor"),
            2 => (self.severity.major_alarm, "major"),
            _ => (self.severity.critical_alarm, "critical"),
        };
        findings.report(severity, format!("the driver reports a {name} alarm, with no error code"), RESET);
    }

    /// kernel-events has the table of codes, so each code takes its severity from the class of its latest event.
    fn check_codes(&self, device: u32, codes: &[u32], findings: &mut Findings) {
        let events = events::since(Some(device), f64::MIN);
        for &code in codes {
            let latest = events.iter().rfind(|event| event.kind == "npu_fault" && event.code == Some(code));
            let reason = format!("the driver holds error code {code:#010x} against it");
            match latest.map(|event| event.fault) {
                Some(FaultClass::Hardware) => findings.report(self.severity.hardware_code, reason, RESET),
                Some(FaultClass::Suspect) => findings.report(self.severity.suspect_code, reason, LOOK_UP),
                Some(FaultClass::Notice | FaultClass::Application) => {}
                None => {
                    let advice = "a site's rule for it should have the class notice rather than ignore";
                    let reason = format!("kernel-events has not classed error code {code:#010x}; {advice}");
                    findings.add(Outcome::new(Verdict::Error, reason));
                }
            }
        }
    }

    fn check_network(&self, device: u32, findings: &mut Findings) -> Result<()> {
        let mut memory = Memory::of(Some(device))?;
        // Many nodes never cable or configure these ports, so only one that has been up must be readable.
        let up = match memory.get("network_up") {
            Some(1.0) => findings.value("network_up"),
            _ => smi::value(device, "network_up").ok(),
        };
        if let Some(up) = up {
            let best = memory.baseline("network_up", up);
            if up < best {
                findings.report(self.severity.network_down, "the RoCE link is down", "check its cable and switch port");
            }
        }
        memory.save();
        Ok(())
    }
}

fn active_codes(device: u32, findings: &mut Findings) -> Vec<u32> {
    let listed = smi::latest_text(device, "fault_codes").unwrap_or_else(|why| {
        if why != Absence::Unsupported {
            findings.add(Outcome::new(Verdict::Error, format!("fault_codes cannot be read ({})", why.name())));
        }
        String::new()
    });
    listed.split(',').filter_map(|code| u32::from_str_radix(code.strip_prefix("0x")?, 16).ok()).collect()
}

export!(diagnostic: NpuHealth);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::Verdict::{Error, Fail, Pass, Warn};
    use accelmon_sdk::testing::{FakeDevice, change, raise_code};

    fn npu(level: f64, codes: &str) -> u32 {
        FakeDevice::new().value("health_level", level).text("fault_codes", codes).install()
    }

    fn verdict(device: u32) -> Verdict {
        NpuHealth::default().run(&Run::on(device)).unwrap().verdict
    }

    #[test]
    fn a_code_weighs_what_its_latest_event_does() {
        let device = npu(2.0, "0x80818c00");
        raise_code(device, 1.0, FaultClass::Notice, "npu_fault_cleared", 0x80818c00);
        raise_code(npu(0.0, "none"), 1.0, FaultClass::Hardware, "npu_fault", 0x80818c00);
        assert_eq!(verdict(device), Error);
        for (class, expected) in [(FaultClass::Hardware, Fail), (FaultClass::Suspect, Warn), (FaultClass::Notice, Pass)]
        {
            raise_code(device, 2.0, class, "npu_fault", 0x80818c00);
            assert_eq!(verdict(device), expected);
        }
    }

    #[test]
    fn only_active_codes_count_and_the_worst_decides() {
        let device = npu(0.0, "0x00000001,0x00000002");
        raise_code(device, 1.0, FaultClass::Notice, "npu_fault", 1);
        raise_code(device, 1.0, FaultClass::Hardware, "npu_fault", 2);
        assert_eq!(verdict(device), Fail);
        change(device, |fake| fake.text("fault_codes", "0x00000001"));
        assert_eq!(verdict(device), Pass);
    }

    #[test]
    fn with_no_codes_the_level_decides() {
        assert_eq!([0.0, 1.0, 2.0, 3.0].map(|level| verdict(npu(level, "none"))), [Pass, Warn, Fail, Fail]);
    }

    #[test]
    fn a_network_link_counts_once_it_has_been_up() {
        let device = npu(0.0, "none");
        for (up, expected) in [(None, Pass), (Some(0.0), Pass), (Some(1.0), Pass), (Some(0.0), Warn), (None, Error)] {
            change(device, |fake| match up {
                Some(up) => fake.value("network_up", up),
                None => fake.absent("network_up", Absence::Error),
            });
            assert_eq!(verdict(device), expected);
        }
    }
}
