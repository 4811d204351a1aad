//! `accelmon:plugin/owners`.

use crate::bindings::owners::{Host, Owner};
use crate::sandbox::Guest;

impl Host for Guest {
    fn current(&mut self) -> Vec<Owner> {
        let owners = self.sandbox.shared.node.owners().into_iter().map(|(device, owner)| Owner {
            device: device.0,
            facts: owner.facts().map(|(name, value)| (name.into(), value.into())).collect(),
        });
        owners.collect()
    }
}
