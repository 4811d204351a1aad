//! Explains the AMD GPUs on the PCI bus that amdgpu does not drive.

use super::identity::Uevent;
use super::sysfs::SysfsProbe;
use accelmon_core::driver::Finding;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

#[derive(Default)]
pub struct Unbound {
    /// A server has hundreds of other PCI devices, and each is looked at only once.
    not_gpus: HashSet<String>,
}

impl Unbound {
    pub fn findings(&mut self, root: &Path, is_listed: impl Fn(&str) -> bool) -> Vec<Finding> {
        let bus = root.join("sys/bus/pci/devices");
        let probe = SysfsProbe::default();
        let addresses = probe.list(&bus);
        self.not_gpus.retain(|address| addresses.binary_search(address).is_ok());
        let mut by_driver = BTreeMap::<_, Vec<_>>::new();
        for address in addresses {
            if !is_listed(&address) && !self.not_gpus.contains(&address) {
                match Uevent::read(&bus.join(&address), &probe) {
                    Ok(uevent) if uevent.is_amd_gpu() => by_driver.entry(uevent.driver).or_default().push(address),
                    Ok(_) => {
                        self.not_gpus.insert(address);
                    }
                    Err(_) => {}
                }
            }
        }
        by_driver.iter().map(|(driver, addresses)| explain(driver.as_deref(), &addresses.join(", "))).collect()
    }
}

fn explain(driver: Option<&str>, addresses: &str) -> Finding {
    let about = |state: &str| format!("AMD GPU at {addresses}: {state}");
    match driver {
        None => Finding::problem(about("no driver is bound"), "run `modprobe amdgpu`, and look in `dmesg` if it fails"),
        Some("amdgpu") => Finding::problem(
            about("bound to amdgpu, but with no card in sys/class/drm"),
            "look in `dmesg` for why amdgpu did not finish starting it",
        ),
        Some("radeon") => Finding::problem(
            about("bound to the older radeon driver, which is not read"),
            "for a GCN card, boot with radeon.si_support=0 amdgpu.si_support=1 radeon.cik_support=0 amdgpu.cik_support=1",
        ),
        Some(other) => Finding::absent(
            about(&format!("bound to {other}, as for a virtual machine")),
            "run accelmon in the guest, or bind the card to amdgpu",
        ),
    }
}
