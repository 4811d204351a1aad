//! Turns each vendor's names for devices in Kubernetes into ours. Other resources, such as network cards, match nothing.

use super::messages::{ClaimedDevice, Container, PodList};
use accelmon_core::device::attribute::KERNEL_NAMES;
use accelmon_core::names::DeviceNames;
use accelmon_core::owners::Owner;
use accelmon_core::{DeviceIndex, Node};
use std::collections::BTreeSet;

pub fn owners(node: &Node, list: &PodList) -> BTreeSet<(DeviceIndex, Owner)> {
    let names = node.device_names();
    let mut owners = BTreeSet::new();
    for pod in &list.pods {
        for container in &pod.containers {
            let [namespace, pod, name] = [&pod.namespace, &pod.name, &container.name].map(|name| Some(name.clone()));
            let owner = Owner { namespace, pod, container: name, ..Owner::default() };
            owners.extend(devices(node, &names, container).into_iter().map(|device| (device, owner.clone())));
        }
    }
    owners
}

fn devices(node: &Node, names: &DeviceNames, container: &Container) -> Vec<DeviceIndex> {
    let mut found = Vec::new();
    for allocation in &container.allocations {
        for &device in allocation.ids.iter().flat_map(|id| names.find(&allocated_name(&allocation.resource, id))) {
            // AMD's plugin calls a card's first partition by the card's address. The two share a render node.
            let first_partition = render_node(node, device).and_then(|file| names.find(&file).first().copied());
            found.push(first_partition.filter(|_| allocation.resource.starts_with("amd.com/")).unwrap_or(device));
        }
    }
    for claimed in container.claims.iter().flat_map(|claim| &claim.devices) {
        let by_cdi = claimed.cdi_devices.iter().filter_map(|cdi| Some(cdi.name.split_once('=')?.1.to_owned()));
        let mut matches = by_cdi.chain([claimed_name(claimed)]).map(|name| names.find(&name));
        found.extend(matches.find(|devices| !devices.is_empty()).unwrap_or_default());
    }
    found
}

fn render_node(node: &Node, device: DeviceIndex) -> Option<String> {
    let identity = node.device(device)?.identity();
    identity.info.attributes.get(KERNEL_NAMES)?.split(',').find(|name| name.starts_with("renderD")).map(String::from)
}

fn allocated_name(resource: &str, id: &str) -> String {
    // A shared GPU is offered several times, as `GPU-1234::2` by NVIDIA's plugin and `nvidia0/vgpu2` by Google's.
    let whole = id.split_once("::").or(id.split_once("/vgpu")).map_or(id, |(whole, _)| whole);
    let is_npu = resource.starts_with("huawei.com/") && (id.starts_with("Ascend") || id.starts_with("npu-"));
    // `Ascend910-3`, or for a slice of it `Ascend910-2c-100-3`.
    match whole.rsplit_once('-').filter(|_| is_npu) {
        Some((_, physical_id)) => format!("davinci{physical_id}"),
        None => whole.into(),
    }
}

fn claimed_name(ClaimedDevice { driver, name, .. }: &ClaimedDevice) -> String {
    match (driver.as_str(), name.split('-').collect::<Vec<_>>().as_slice()) {
        // A MIG instance is named by its place, which NVML's ids do not give, so it stands for its GPU.
        ("gpu.nvidia.com", ["gpu", minor] | ["gpu", minor, "mig", ..]) => format!("nvidia{minor}"),
        ("gpu.amd.com", ["gpu", _card, render]) => format!("renderD{render}"),
        _ => name.clone(),
    }
}
