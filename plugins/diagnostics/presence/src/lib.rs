//! Health check: the device is there, and answers.

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, Verdict, export, health, smi};

/// A driver can hold a device for a few seconds while a large job starts, or while it resets it.
const PATIENCE_SECONDS: f64 = 8.0;

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Presence {}

impl Diagnostic for Presence {
    fn describe(&mut self) -> Result<Description> {
        Ok(health::every(5.0, "The device is on the bus, and answers"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let smi::Status { state, reason } = smi::device_status(run.device()).ok_or("there is no such device")?;
        // `up` is stored only when the state changes.
        let is_new = !smi::history(run.device(), "up", PATIENCE_SECONDS).values.is_empty();
        let text = format!("the device is {state}: {reason}");
        Ok(match state.as_str() {
            "up" | "suspended" => Outcome::pass(format!("the device is {state}")),
            "lost" => Outcome::fail(text).action("reboot the node; if it happens again, reseat or replace the card"),
            "unresponsive" if !is_new => Outcome::fail(text).action("drain the node, then reset the device or reboot"),
            _ => Outcome::new(Verdict::Error, text),
        })
    }
}

export!(diagnostic: Presence);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::testing::FakeDevice;

    #[test]
    fn only_the_hardware_fails_a_device() {
        for (device, verdict) in [
            (FakeDevice::new().state("suspended"), Verdict::Pass),
            (FakeDevice::new().state("lost"), Verdict::Fail),
            (FakeDevice::new().state("unresponsive"), Verdict::Fail),
            (FakeDevice::new().state("unresponsive").value("up", 0.0), Verdict::Error),
            (FakeDevice::new().state("unreachable"), Verdict::Error),
        ] {
            assert_eq!(Presence {}.run(&Run::on(device.install())).unwrap().verdict, verdict);
        }
    }
}
