//! Health check: an NPU's driver holds it to be healthy, and a network link that has been up still is.

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::health::{self, Memory};
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, export, smi};

const LOOK_UP: &str = "look the codes up with `accelmon events`; drain the node and reset the NPU if they stay";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct NpuHealth {}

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
        if let Some(level) = findings.value("health_level") {
            findings.measure("health_level", level, "");
            let codes = smi::latest_text(device, "fault_codes").unwrap_or_else(|_| "unknown".into());
            let alarm = |severity| format!("the driver reports a {severity} alarm; error codes: {codes}");
            match level as u32 {
                0 => {}
                1 => findings.add(Outcome::warn(alarm("minor")).action(LOOK_UP)),
                2 => findings.add(Outcome::fail(alarm("major")).action(LOOK_UP)),
                _ => findings.add(Outcome::fail(alarm("critical")).action(LOOK_UP)),
            }
        }
        // Many nodes never cable or configure these ports.
        if let Ok(up) = smi::value(device, "network_up") {
            let mut memory = Memory::of(Some(device))?;
            if up < memory.best("network_up", up) {
                findings.add(Outcome::warn("the RoCE link is down").action("check its cable and switch port"));
            }
            memory.save();
        }
        Ok(findings.conclude("the driver reports no alarm", "the device reports no health level"))
    }
}

export!(diagnostic: NpuHealth);
