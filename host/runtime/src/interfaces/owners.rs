//! `accelmon:plugin/owners`.

use crate::bindings::owners::{Host, Owner};
use accelmon_core::Node;

pub struct OwnersHost<'a> {
    pub node: &'a Node,
}

impl Host for OwnersHost<'_> {
    fn current(&mut self) -> Vec<Owner> {
        let owners = self.node.owners().into_iter().map(|(device, owner)| Owner {
            device: device.0,
            facts: owner.facts().map(|(name, value)| (name.into(), value.into())).collect(),
        });
        owners.collect()
    }
}
