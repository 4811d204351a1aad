//! Finds devices by the names that schedulers have for them, none of which is an index.

use crate::device::attribute::KERNEL_NAMES;
use crate::{DeviceIndex, DeviceInfo, DeviceState, Node, PciAddress};
use std::collections::HashMap;

pub struct DeviceNames(HashMap<String, Vec<DeviceIndex>>);

impl Node {
    pub fn device_names(&self) -> DeviceNames {
        let mut devices = self.devices().to_vec();
        // Where two devices have one name, the later wins. So a partition comes after its card, and a present device after
        // a lost one.
        devices.sort_by_cached_key(|device| {
            let data = device.lock();
            (data.state != DeviceState::Lost, data.identity.parent.is_some())
        });
        let mut names = HashMap::<_, Vec<_>>::new();
        for device in devices {
            let identity = device.identity();
            let of_kernel = identity.info.attributes.get(KERNEL_NAMES).into_iter().flat_map(|list| list.split(','));
            for name in of_kernel.chain([identity.id.as_str()]) {
                names.insert(name.to_lowercase(), vec![device.index]);
            }
            if let Some(address) = identity.info.pci.filter(|_| identity.parent.is_none()) {
                let chips = names.entry(address.to_string()).or_default();
                chips.retain(|&other| other != device.index && identity.info.chip.is_some());
                chips.push(device.index);
            }
        }
        DeviceNames(names)
    }
}

impl DeviceNames {
    /// An id, a PCI address, or a device file in any folder. An address stands for each chip behind it.
    pub fn find(&self, name: &str) -> &[DeviceIndex] {
        let name = name.parse::<PciAddress>().map_or(name.trim().to_lowercase(), |address| address.to_string());
        let file = name.rsplit('/').next().filter(|_| name.starts_with('/'));
        self.0.get(file.unwrap_or(&name)).map_or(&[], Vec::as_slice)
    }

    pub fn find_all(&self, names: &[String]) -> anyhow::Result<Vec<DeviceIndex>> {
        if let Some(unknown) = names.iter().find(|name| self.find(name).is_empty()) {
            anyhow::bail!("no device has the id, PCI address or device file {unknown:?}");
        }
        Ok(names.iter().flat_map(|name| self.find(name)).copied().collect())
    }
}

/// How one vendor's Kubernetes plugins name its devices. Each function gives a name that [`DeviceNames::find`] takes, or
/// `None` for a resource or driver that is not the vendor's.
#[derive(Clone, Copy)]
pub struct KubernetesNames {
    /// For a device plugin's resource, such as `vendor.com/gpu`, and one of its device ids.
    pub allocated: fn(resource: &str, id: &str) -> Option<String>,
    /// For a DRA driver, such as `gpu.vendor.com`, and one of its device names.
    pub claimed: fn(driver: &str, name: &str) -> Option<String>,
    /// For a resource and the device that one of its ids has led to, if the plugin means another device by that id.
    pub resolve_alias: fn(resource: &str, device: &DeviceInfo) -> Option<String>,
}

impl KubernetesNames {
    /// For plugins that name devices by UUID, PCI address or device file.
    pub const PLAIN: Self = Self { allocated: |_, _| None, claimed: |_, _| None, resolve_alias: |_, _| None };
}
