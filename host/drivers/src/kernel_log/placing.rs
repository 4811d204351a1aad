//! Ties a line of the kernel log to the devices that it is about.

use super::messages::{Place, RunningTotal, Sighting};
use accelmon_core::store::Device;
use accelmon_core::{Node, PciAddress};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

const MAX_TOTALS: usize = 10_000;

pub struct Placing {
    node: Arc<Node>,
    root: PathBuf,
    /// The running totals that are no news, by device id and field.
    totals: HashMap<(String, String), u64>,
    /// Remembered, since a card that has fallen off the bus is gone from sysfs when its bridge reports that.
    bridges: HashMap<PciAddress, Vec<PciAddress>>,
}

impl Placing {
    pub fn new(node: Arc<Node>, root: PathBuf) -> Self {
        let mut placing = Self { node, root, totals: HashMap::new(), bridges: HashMap::new() };
        let fields = placing.node.fields();
        for device in placing.physical_devices() {
            let id = device.identity().id.clone();
            for (field, info) in fields.iter().filter(|(_, info)| info.name.starts_with("ecc_")) {
                let count =
                    device.latest(field).ok().and_then(|sample| sample.value.number()).filter(|&count| count > 0.0);
                placing.totals.extend(count.map(|count| ((id.clone(), info.name.clone()), count as u64)));
            }
            device.identity().info.pci.map(|address| placing.is_below(address, address));
        }
        placing
    }

    /// The ids of the devices to record it for. `None` among them stands for a GPU that is not listed.
    pub fn devices_of(&mut self, sighting: &Sighting) -> Vec<Option<String>> {
        let mut devices = self.physical_devices();
        devices.retain(|device| match (sighting.place, device.identity().info.pci) {
            (Place::SomeAmdGpu, _) => device.identity().info.vendor == "amd",
            (Place::Device(named), Some(address)) => named == address,
            (Place::Link(named), Some(address)) => named == address || self.is_below(address, named),
            (_, None) => false,
        });
        let ids: Vec<_> = devices.iter().map(|device| Some(device.identity().id.clone())).collect();
        let mut ids = match (sighting.place, ids.len()) {
            (Place::Link(_), _) | (_, 1) => ids,
            // A replaced card leaves its predecessor listed at the same address.
            (Place::Device(_), 2..) => ids[ids.len() - 1..].into(),
            _ => vec![None],
        };
        ids.retain(|id| sighting.total.as_ref().is_none_or(|total| self.is_news(id.as_deref(), total)));
        ids
    }

    fn physical_devices(&self) -> Vec<Arc<Device>> {
        self.node.devices().iter().filter(|device| device.identity().parent.is_none()).cloned().collect()
    }

    fn is_below(&mut self, device: PciAddress, bridge: PciAddress) -> bool {
        let above = self.bridges.entry(device).or_insert_with(|| {
            let path = self.root.join(format!("sys/bus/pci/devices/{device}")).canonicalize().unwrap_or_default();
            path.iter().filter_map(|part| part.to_str()?.parse().ok()).collect()
        });
        above.contains(&bridge)
    }

    fn is_news(&mut self, device: Option<&str>, total: &RunningTotal) -> bool {
        let key = (device.unwrap_or_default().to_owned(), total.field.clone());
        self.totals.len() < MAX_TOTALS && self.totals.insert(key, total.count) != Some(total.count)
    }
}
