//! Health check: the node lists as many devices as it should. This finds a card that was gone before the host started.

use accelmon_sdk::diagnostic::{Description, Scope};
use accelmon_sdk::health::{self, Memory};
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, export, smi};

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DeviceCount {
    /// By default, the most that the node has had.
    expected: Option<u32>,
}

impl Diagnostic for DeviceCount {
    fn describe(&mut self) -> Result<Description> {
        Ok(Description { scope: Scope::Node, ..health::every(10.0, "The node has all of its devices") })
    }

    fn run(&mut self, _: &Run) -> Result<Outcome> {
        let physical = smi::devices().into_iter().filter(|device| device.parent.is_none());
        // A card that is swapped while the host runs leaves its predecessor listed, as lost.
        let (lost, present): (Vec<_>, Vec<_>) =
            physical.partition(|device| smi::device_status(device.index).is_some_and(|status| status.state == "lost"));
        let mut memory = Memory::of(None)?;
        let most = memory.best("devices", present.len() as f64) as u32;
        memory.save();
        let (listed, expected) = ((lost.len() + present.len()) as u32, self.expected.unwrap_or(most));
        let action = match self.expected {
            Some(_) => "see `accelmon doctor` and the kernel log",
            None => "see `accelmon doctor` and the kernel log; if a card was taken out on purpose, acknowledge this",
        };
        let outcome = match listed {
            0 if expected == 0 => Outcome::skip("the node has no devices"),
            _ if listed < expected => {
                Outcome::fail(format!("only {listed} of {expected} devices are there")).action(action)
            }
            _ => Outcome::pass(format!("{listed} of {expected} devices are listed")),
        };
        Ok(outcome.measured("devices", listed.into(), "").measured("expected", expected.into(), ""))
    }
}

export!(diagnostic: DeviceCount);
