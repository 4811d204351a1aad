//! Finds devices by the ids under which events, incidents and jobs are saved.

use crate::{DeviceIndex, Node};
use std::cell::OnceCell;
use std::collections::HashMap;

/// For many look-ups in a row. It costs nothing until the first one.
pub struct DeviceIndexes<'a> {
    node: &'a Node,
    by_id: OnceCell<HashMap<String, DeviceIndex>>,
}

impl<'a> DeviceIndexes<'a> {
    pub fn new(node: &'a Node) -> Self {
        Self { node, by_id: OnceCell::new() }
    }

    /// `None` if the node does not list the device.
    pub fn find(&self, id: &str) -> Option<DeviceIndex> {
        let list = || self.node.devices().iter().map(|device| (device.identity().id.clone(), device.index)).collect();
        self.by_id.get_or_init(list).get(id).copied()
    }

    /// As [`DeviceIndexes::find`], for a record that has no id if it is about the whole node.
    pub fn of(&self, id: &Option<String>) -> Option<DeviceIndex> {
        self.find(id.as_ref()?)
    }
}
