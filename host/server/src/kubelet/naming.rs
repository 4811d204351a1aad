//! Turns the names that devices have in Kubernetes into ours. Other resources, such as network cards, match nothing.

use super::messages::{ClaimedDevice, Container, PodList};
use accelmon_core::names::{DeviceNames, KubernetesNames};
use accelmon_core::owners::Owner;
use accelmon_core::{DeviceIndex, Node};
use std::collections::BTreeSet;

pub fn owners(node: &Node, vendors: &[KubernetesNames], list: &PodList) -> BTreeSet<(DeviceIndex, Owner)> {
    let finder = DeviceFinder { node, vendors, names: node.device_names() };
    let mut owners = BTreeSet::new();
    for pod in &list.pods {
        for container in &pod.containers {
            let owner = Owner {
                namespace: Some(pod.namespace.clone()),
                pod: Some(pod.name.clone()),
                container: Some(container.name.clone()),
                ..Owner::default()
            };
            owners.extend(finder.devices_of(container).into_iter().map(|device| (device, owner.clone())));
        }
    }
    owners
}

struct DeviceFinder<'a> {
    node: &'a Node,
    vendors: &'a [KubernetesNames],
    names: DeviceNames,
}

impl DeviceFinder<'_> {
    fn devices_of(&self, container: &Container) -> Vec<DeviceIndex> {
        let mut found = Vec::new();
        for allocation in &container.allocations {
            for id in &allocation.ids {
                found.extend(self.allocated(&allocation.resource, id));
            }
        }
        for claimed in container.claims.iter().flat_map(|claim| &claim.devices) {
            found.extend(self.claimed(claimed));
        }
        found
    }

    /// The devices behind an id of a device plugin.
    fn allocated(&self, resource: &str, id: &str) -> Vec<DeviceIndex> {
        // Plugins offer a shared device several times, as `ID::2` or `ID/vgpu2`.
        let id = id.split_once("::").or(id.split_once("/vgpu")).map_or(id, |(whole, _)| whole);
        let translated = self.vendors.iter().find_map(|vendor| (vendor.allocated)(resource, id));
        let named = self.names.find(translated.as_deref().unwrap_or(id));
        named.iter().map(|&device| self.resolve_alias(resource, device).unwrap_or(device)).collect()
    }

    fn resolve_alias(&self, resource: &str, device: DeviceIndex) -> Option<DeviceIndex> {
        let identity = self.node.device(device)?.identity();
        let name = self.vendors.iter().find_map(|vendor| (vendor.resolve_alias)(resource, &identity.info))?;
        self.names.find(&name).first().copied()
    }

    /// The devices behind a DRA claim. Its CDI names are tried first.
    fn claimed(&self, claimed: &ClaimedDevice) -> &[DeviceIndex] {
        let cdi_names = claimed.cdi_devices.iter().filter_map(|cdi| Some(cdi.name.split_once('=')?.1));
        let translated = self.vendors.iter().find_map(|vendor| (vendor.claimed)(&claimed.driver, &claimed.name));
        let candidates = cdi_names.chain([translated.as_deref().unwrap_or(&claimed.name)]);
        candidates.map(|name| self.names.find(name)).find(|devices| !devices.is_empty()).unwrap_or_default()
    }
}
