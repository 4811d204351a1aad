//! Decides whether an opened device is one that the node already has, and names it.

use super::Node;
use crate::store::{Device, Identity};
use crate::{DeviceIndex, DeviceInfo, DeviceState};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// Partitions come and go under new identities, and each stays listed.
const MAX_DEVICES: usize = 4096;

/// Physical devices come first, so that their indexes do not depend on partitioning.
pub(super) fn start_order(info: &DeviceInfo) -> impl Ord + use<> {
    (info.partition.is_some(), info.pci.is_none(), info.pci, info.chip, info.partition)
}

impl Node {
    /// Finds the device or adds it. `None` once the node is full.
    pub(super) fn find_or_add_device(&self, driver: &'static str, info: &DeviceInfo) -> Option<Arc<Device>> {
        let devices = self.devices();
        let known = devices.iter().find(|device| is_same(device, info));
        if known.is_some_and(|device| is_outline_of(info, &device.identity().info)) {
            return known.cloned();
        }
        let others = || devices.iter().filter(|other| known.is_none_or(|device| device.index != other.index));
        let parent = others().rfind(|other| info.partition.is_some() && is_parent(&other.identity().info, info));
        let mut id = natural_id(info, parent.map(|parent| parent.identity()).as_deref());
        if others().any(|other| other.identity().id == id) {
            // Some boards ship with a placeholder for a UUID, so the address must tell two of them apart.
            id = format!("{id}@{}", info.pci.unwrap_or_default());
        }
        let identity = Identity { id, parent: parent.map(|parent| parent.index), info: info.clone() };
        let device = match known {
            Some(device) if *device.identity() == identity => return Some(device.clone()),
            Some(device) => {
                device.lock().identity = Arc::new(identity);
                device.clone()
            }
            None if devices.len() >= MAX_DEVICES => {
                tracing::error!("device {} is ignored: the node already lists {MAX_DEVICES}", identity.id);
                return None;
            }
            None => self.add_device(driver, identity),
        };
        self.revision.fetch_add(1, SeqCst);
        Some(device)
    }

    fn add_device(&self, driver: &'static str, identity: Identity) -> Arc<Device> {
        let mut devices = self.devices.write();
        let device = Arc::new(Device::new(
            DeviceIndex(devices.len() as u32),
            driver,
            identity,
            self.budget.clone(),
            self.clock.clone(),
        ));
        for (field, _) in self.fields().iter().filter(|(field, info)| field.is_derived() && !info.is_of_node()) {
            device.lock().support(field, Duration::ZERO);
        }
        *devices = devices.iter().cloned().chain([device.clone()]).collect();
        device
    }
}

fn is_same(device: &Device, new: &DeviceInfo) -> bool {
    let data = device.lock();
    let old = &data.identity.info;
    // A device without a PCI address is located by its chip number alone.
    let same_place = old.pci == new.pci && (old.pci.is_some() || old.chip.is_some());
    (&old.vendor, old.chip, old.partition) == (&new.vendor, new.chip, new.partition)
        && match (&old.uuid, &new.uuid) {
            // The same UUID at a second address is a move only if the first is gone.
            (Some(was), Some(now)) => was == now && (old.pci == new.pci || data.state == DeviceState::Lost),
            _ => same_place,
        }
}

/// Whether `new` is only the outline of a card that has failed to open. That must not replace what was known of it.
fn is_outline_of(new: &DeviceInfo, old: &DeviceInfo) -> bool {
    new.attributes.is_empty() && !old.attributes.is_empty()
}

fn is_parent(parent: &DeviceInfo, partition: &DeviceInfo) -> bool {
    parent.partition.is_none() && (parent.pci, parent.chip) == (partition.pci, partition.chip)
}

fn natural_id(info: &DeviceInfo, parent: Option<&Identity>) -> String {
    if let (Some(parent), Some(partition)) = (parent, info.partition)
        && (info.uuid.is_none() || info.uuid == parent.info.uuid)
    {
        return format!("{}/p{partition}", parent.id);
    }
    match (&info.uuid, info.pci.unwrap_or_default(), info.chip) {
        (Some(uuid), ..) => uuid.clone(),
        (None, address, Some(chip)) => format!("{address}/c{chip}"),
        (None, address, None) => address.to_string(),
    }
}
