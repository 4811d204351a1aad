//! Health check: the device is there, and answers.

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::health::{self, Binding};
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, Severity, Verdict, daemon, export, smi};

const BOOT_SECONDS: f64 = 180.0;

const REBOOT: &str = "reboot the node; if it happens again, reseat or replace the card";
const RESET: &str = "drain the node, then reset the device or reboot";
const SEE_DOCTOR: &str = "see `accelmon doctor`, which says why its driver cannot reach it";

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Presence {
    /// A driver can hold a device for a few seconds while a large job starts.
    unresponsive_seconds: u32,
    /// Long enough for a reset, or for a vendor's library to be started again.
    unreachable_seconds: u32,
    /// A device that has hung for this long is not trusted again just because it answers.
    lasting_seconds: u32,
    severity: Severities,
}

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Severities {
    lost: Severity,
    unresponsive: Severity,
    unreachable: Severity,
}

impl Default for Presence {
    fn default() -> Self {
        Self { unresponsive_seconds: 8, unreachable_seconds: 60, lasting_seconds: 30, severity: Severities::default() }
    }
}

impl Default for Severities {
    fn default() -> Self {
        Self { lost: Severity::Fail, unresponsive: Severity::Fail, unreachable: Severity::Fail }
    }
}

impl Diagnostic for Presence {
    fn describe(&mut self) -> Result<Description> {
        health::watch_devices();
        Ok(health::every(10.0, "The device is on the bus, and answers"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let device = run.device();
        let smi::Status { state, reason } = smi::device_status(device).ok_or("there is no such device")?;
        let (severity, allowed_seconds, action) = match state.as_str() {
            "up" | "suspended" => return Ok(Outcome::pass(format!("the device is {state}"))),
            "lost" => (self.severity.lost, 0, REBOOT),
            "unresponsive" => (self.severity.unresponsive, self.unresponsive_seconds, RESET),
            _ => (self.severity.unreachable, self.unreachable_seconds, SEE_DOCTOR),
        };
        if let Some(why) = reason_to_skip(device) {
            return Ok(Outcome::skip(why));
        }
        let text = format!("the device is {state}: {reason}");
        // A device that is down because of `accelmon release` has no down time, and never fails.
        let Some(down_seconds) = health::down_for(device) else { return Ok(Outcome::new(Verdict::Error, text)) };
        if down_seconds < allowed_seconds.into() {
            health::run_again(f64::from(allowed_seconds) - down_seconds);
            return Ok(Outcome::new(Verdict::Error, text));
        }
        let is_grave = state == "lost" || state == "unresponsive" && down_seconds >= self.lasting_seconds.into();
        if is_grave && !is_still_booting(device) {
            health::mark_until_tested();
        }
        Ok(severity.outcome(text.clone(), action).unwrap_or(Outcome::skip(text)))
    }
}

/// A chip that has not started yet gives the same errors as one that has gone, but is sound once it is up.
fn is_still_booting(device: u32) -> bool {
    daemon::read_clocks().since_boot < BOOT_SECONDS && !smi::history(device, "up", BOOT_SECONDS).values.contains(&1.0)
}

/// The reason not to report a device that is down: it has been replaced, or given to another driver.
fn reason_to_skip(index: u32) -> Option<String> {
    let devices = smi::devices();
    let device = devices.get(index as usize)?;
    let address = device.pci_address.as_ref()?;
    // The chips of one card share its address, but only a card that came later can have taken its place.
    let is_successor = |other: &&accelmon_sdk::Device| {
        other.parent.is_none()
            && other.pci_address.as_ref() == Some(address)
            && other.attribute("chip") == device.attribute("chip")
            && smi::device_status(other.index).is_some_and(|status| status.state == "up")
    };
    if let Some(successor) = devices.iter().skip(index as usize + 1).find(is_successor) {
        return Some(format!("device {} has taken its place", successor.index));
    }
    let on_bus = health::bus().ok()?.into_iter().find(|found| found.pci_address == *address)?;
    (on_bus.binding == Binding::Reserved).then(|| format!("the device has been given away: {}", on_bus.detail))
}

export!(diagnostic: Presence);

#[cfg(test)]
mod tests {
    use super::*;
    use Verdict::{Error, Fail, Pass, Skip};
    use accelmon_sdk::health::BusDevice;
    use accelmon_sdk::testing::{FakeDevice, set_bus, take_lasting};

    fn judge(device: FakeDevice) -> (Verdict, bool) {
        (Presence::default().run(&Run::on(device.install())).unwrap().verdict, take_lasting())
    }

    #[test]
    fn each_way_of_being_down_gets_its_own_time() {
        for (device, expected) in [
            (FakeDevice::new().state("suspended"), (Pass, false)),
            (FakeDevice::new().down("lost", 0.0).history("up", &[1.0, 0.0]), (Fail, true)),
            // The made-up node has only just booted.
            (FakeDevice::new().down("lost", 0.0).history("up", &[0.0]), (Fail, false)),
            (FakeDevice::new().down("unresponsive", 7.0), (Error, false)),
            (FakeDevice::new().down("unresponsive", 8.0), (Fail, false)),
            (FakeDevice::new().down("unresponsive", 30.0).history("up", &[1.0, 0.0]), (Fail, true)),
            (FakeDevice::new().down("unreachable", 59.0), (Error, false)),
            (FakeDevice::new().down("unreachable", 600.0), (Fail, false)),
            (FakeDevice::new().state("unreachable"), (Error, false)),
        ] {
            assert_eq!(judge(device), expected);
        }
    }

    #[test]
    fn a_card_given_to_a_virtual_machine_is_not_missed() {
        let address = String::from("0000:0c:00.0");
        let mut device = FakeDevice::new().down("lost", 5.0);
        device.device.pci_address = Some(address.clone());
        set_bus(vec![BusDevice {
            pci_address: address,
            device: Some(0),
            binding: Binding::Reserved,
            detail: "".into(),
        }]);
        assert_eq!(judge(device), (Skip, false));
    }
}
