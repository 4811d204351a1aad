//! Health check: the node lists every device that it should. This finds a card that was dead before the host started.

use accelmon_sdk::diagnostic::{Description, Scope};
use accelmon_sdk::health::{self, Binding, BusDevice, Memory};
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, Severity, Verdict, export, smi};

const SEE_DOCTOR: &str = "see `accelmon doctor` and the kernel log";
const OR_ACKNOWLEDGE: &str =
    "see `accelmon doctor` and the kernel log; if a card was taken out on purpose, acknowledge this";
const REBOOT: &str =
    "see the kernel log, and reboot the node; if the card is left unbound on purpose, acknowledge this";

/// What `Memory` holds under the address of a card that no driver serves.
const RESOLVED: f64 = 0.0;
const REPORTED: f64 = 1.0;
const ACKNOWLEDGED: f64 = 2.0;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DeviceCount {
    /// By default, the most that the node has had.
    expected: Option<u32>,
    /// The PCI addresses of cards that are left without a driver on purpose.
    unbound: Vec<String>,
    severity: Severities,
}

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Severities {
    too_few: Severity,
    unserved: Severity,
}

impl Default for Severities {
    fn default() -> Self {
        Self { too_few: Severity::Fail, unserved: Severity::Fail }
    }
}

impl Diagnostic for DeviceCount {
    fn describe(&mut self) -> Result<Description> {
        for address in &mut self.unbound {
            *address = full_address(address)
                .ok_or(format!("[config]: unbound: {address:?} is not a PCI address such as 0000:0c:00.0"))?;
        }
        Ok(Description { scope: Scope::Node, ..health::every(10.0, "The node has all of its devices") })
    }

    fn run(&mut self, _: &Run) -> Result<Outcome> {
        let mut findings = Findings::on(0);
        let mut memory = Memory::of(None)?;
        let bus = health::bus().unwrap_or_else(|why| {
            findings.add(Outcome::new(Verdict::Error, why));
            Vec::new()
        });
        let physical = smi::devices().into_iter().filter(|device| device.parent.is_none());
        let states: Vec<_> = physical.filter_map(|device| Some(smi::device_status(device.index)?.state)).collect();
        let listed = states.len() as u32;
        // A card that is swapped while the host runs leaves its predecessor listed, as lost.
        let lost = states.iter().filter(|state| *state == "lost").count() as u32;
        let is_given_away = |card: &&BusDevice| card.device.is_none() && self.is_unbound_on_purpose(card);
        let given_away = bus.iter().filter(is_given_away).count() as u32;
        let most = memory.baseline("devices", (listed - lost + given_away).into()) as u32;
        let (expected, action) = match self.expected {
            Some(expected) => (expected, SEE_DOCTOR),
            None => (most.saturating_sub(given_away), OR_ACKNOWLEDGE),
        };
        let starting = bus.iter().filter(|card| card.binding == Binding::Starting && !self.is_unbound_on_purpose(card));
        if listed + (starting.count() as u32) < expected {
            findings.report(self.severity.too_few, format!("only {listed} of {expected} devices are there"), action);
        }
        for card in &bus {
            self.judge_card(card, &mut memory, &mut findings);
        }
        memory.save();
        // The `presence` check already reports those that were listed before they went.
        let down = states.iter().filter(|state| !matches!(state.as_str(), "up" | "suspended")).count();
        let unreached = health::unreached();
        if unreached.len() > down {
            findings.report(self.severity.unserved, unreached.join("; "), SEE_DOCTOR);
        }
        if listed > 0 || expected > 0 {
            findings.measure("devices", listed.into(), "");
            findings.measure("expected", expected.into(), "");
        }
        Ok(findings.conclude(&format!("{listed} of {expected} devices are listed"), "the node has no devices"))
    }
}

impl DeviceCount {
    fn is_unbound_on_purpose(&self, card: &BusDevice) -> bool {
        card.binding == Binding::Reserved || self.unbound.contains(&card.pci_address)
    }

    fn judge_card(&self, card: &BusDevice, memory: &mut Memory, findings: &mut Findings) {
        let address = &card.pci_address;
        let known = memory.get(address);
        if card.binding == Binding::Listed || self.is_unbound_on_purpose(card) {
            if known.is_some() {
                memory.set(address, RESOLVED);
            }
        } else if known == Some(ACKNOWLEDGED) || known == Some(REPORTED) && memory.newly_acknowledged {
            memory.set(address, ACKNOWLEDGED);
        } else if card.binding == Binding::Unserved {
            memory.set(address, REPORTED);
            let reason = format!("the accelerator at {address} is missing: {}", card.detail);
            findings.report(self.severity.unserved, reason, REBOOT);
        } else {
            let reason = format!("the accelerator at {address} is not checked: {}", card.detail);
            findings.add(Outcome::new(Verdict::Error, reason));
        }
    }
}

/// A PCI address in its usual form. `lspci` leaves out the domain, and `nvidia-smi` gives it eight digits.
fn full_address(text: &str) -> Option<String> {
    let (slot, function) = text.trim().split_once('.')?;
    let number = |digits: &str| u32::from_str_radix(digits, 16).ok();
    let (domain, bus, slot) = match slot.split(':').map(number).collect::<Option<Vec<_>>>()?[..] {
        [bus, slot] => (0, bus, slot),
        [domain, bus, slot] => (domain, bus, slot),
        _ => return None,
    };
    Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{:x}", number(function)?))
}

export!(diagnostic: DeviceCount);

#[cfg(test)]
mod tests {
    use super::*;
    use Verdict::{Error, Fail, Pass};
    use accelmon_sdk::testing::{FakeDevice, acknowledge, set_bus};

    fn judge(check: &mut DeviceCount, binding: Binding) -> Verdict {
        set_bus(vec![BusDevice { pci_address: "0000:0c:00.0".into(), device: None, binding, detail: "".into() }]);
        check.run(&Run::on(0)).unwrap().verdict
    }

    #[test]
    fn an_acknowledgement_excuses_an_unbound_card_until_it_has_been_served() {
        FakeDevice::new().install();
        let check = &mut DeviceCount::default();
        assert_eq!(judge(check, Binding::Unknown), Error);
        assert_eq!(judge(check, Binding::Unserved), Fail);
        acknowledge(None, 1.0);
        assert_eq!([judge(check, Binding::Unserved), judge(check, Binding::Unserved)], [Pass, Pass]);
        assert_eq!([judge(check, Binding::Listed), judge(check, Binding::Unserved)], [Pass, Fail]);
    }

    #[test]
    fn addresses_are_taken_as_tools_print_them() {
        FakeDevice::new().install();
        for address in ["0c:00.0", " 00000000:0C:00.0 "] {
            let check = &mut DeviceCount { unbound: vec![address.into()], ..DeviceCount::default() };
            check.describe().unwrap();
            assert_eq!(judge(check, Binding::Unserved), Pass);
        }
        assert!(DeviceCount { unbound: vec!["gpu3".into()], ..DeviceCount::default() }.describe().is_err());
    }
}
