//! Tells a card that its driver has failed to start from one that is not meant for this host's jobs.

use super::PciBus;
use super::function::PciFunction;
use crate::vendor::{PciVendor, Unlisted, UnlistedCard};
use accelmon_core::PciAddress;
use accelmon_core::health::{Binding, BusDevice};
use accelmon_core::store::Device;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;

/// Many sites load the driver late in the boot, and it takes seconds over each card.
const BOOT_SECONDS: f64 = 180.0;
/// Drivers that hold a card for virtual machines.
const HOLDERS: [&str; 7] = ["vfio", "pci-stub", "pciback", "gim", "vgpu", "mdev", "uio"];

pub struct BusSurvey<'a> {
    bus: &'a PciBus,
    accelerators: &'a BTreeMap<PciAddress, PciFunction>,
    listed: BTreeMap<PciAddress, Arc<Device>>,
    /// How many cards of each vendor are listed.
    listed_cards: BTreeMap<String, usize>,
    our_drivers: BTreeSet<String>,
}

impl<'a> BusSurvey<'a> {
    pub fn new(bus: &'a PciBus, accelerators: &'a BTreeMap<PciAddress, PciFunction>) -> Self {
        let mut listed = BTreeMap::new();
        let mut listed_cards = BTreeMap::new();
        for device in bus.node.devices().iter() {
            let identity = device.identity();
            if identity.parent.is_none() {
                let earlier = identity.info.pci.and_then(|address| listed.insert(address, device.clone()));
                *listed_cards.entry(identity.info.vendor.clone()).or_default() += usize::from(earlier.is_none());
            }
        }
        let our_drivers = bus.node.drivers().into_iter().map(|driver| driver.name).collect();
        Self { bus, accelerators, listed, listed_cards, our_drivers }
    }

    pub fn devices(&self) -> Vec<BusDevice> {
        let describe = |(&address, function): (&PciAddress, &PciFunction)| {
            let (binding, detail) = self.binding(address, function)?;
            let device = self.listed.get(&address).map(|device| device.index);
            Some(BusDevice { address, device, binding, detail })
        };
        self.accelerators.iter().filter_map(describe).collect()
    }

    /// `None` for a card that is none of accelmon's business.
    fn binding(&self, address: PciAddress, function: &PciFunction) -> Option<(Binding, String)> {
        let (vendor, pci) = function.vendor(self.bus.vendors)?;
        let listed = self.listed.get(&address);
        if listed.is_some_and(|device| device.lock().state.is_up()) {
            return Some((Binding::Listed, String::new()));
        }
        if !vendor.drivers.iter().any(|&name| self.our_drivers.contains(name)) {
            return None;
        }
        let listed_cards = self.listed_cards.get(vendor.name).copied().unwrap_or(0);
        let card = UnlistedCard { root: &self.bus.root, address, listed_cards };
        if let Some(why) = self.reservation(&card, function, pci) {
            return Some((Binding::Reserved, why));
        }
        if listed.is_some() {
            return Some((Binding::Listed, String::new()));
        }
        let is_rival = |driver| Some(driver) == pci.rival_kernel_driver;
        let (binding, detail) = match function.driver.as_deref() {
            driver if driver.is_none_or(is_rival) && self.is_console(address, function) => return None,
            None => (Binding::Unserved, "no driver is bound".into()),
            // A card with outputs may be meant for a display. One without has no use but for jobs.
            Some(driver) if is_rival(driver) && function.is_vga() => {
                (Binding::Unknown, format!("it is bound to {driver}"))
            }
            Some(driver) if is_rival(driver) => {
                let wanted = pci.kernel_driver.unwrap_or("its own driver");
                (Binding::Unserved, format!("it is bound to {driver}, and not to {wanted}"))
            }
            Some(driver) if pci.kernel_driver.is_some_and(|wanted| wanted != driver) => return None,
            Some(driver) => match (pci.judge_unlisted)(&card) {
                Unlisted::HiddenFromUs => {
                    (Binding::Unknown, format!("it is bound to {driver}, but accelmon does not see it"))
                }
                Unlisted::Unusable(why) => (Binding::Unserved, why.into()),
                Unlisted::Expected => return None,
            },
        };
        if self.is_booting() {
            return Some((Binding::Starting, format!("{detail} so far, and the node has only just booted")));
        }
        Some((binding, detail))
    }

    /// Why a card is not meant for this host's jobs, if it is not.
    fn reservation(&self, card: &UnlistedCard, function: &PciFunction, pci: &PciVendor) -> Option<String> {
        let is_holder = |driver: &&str| HOLDERS.iter().any(|holder| driver.contains(holder));
        if let Some(holder) = function.driver.as_deref().filter(is_holder) {
            return Some(format!("it is bound to {holder}"));
        }
        if (pci.is_excluded)(card) {
            return Some("the driver is told to exclude it".into());
        }
        // Any name but that of its own driver keeps that driver away.
        let named = read(&self.bus.folder(card.address).join("driver_override"));
        let mut kernel_drivers = self.bus.vendors.iter().filter_map(|vendor| vendor.pci?.kernel_driver);
        let is_kept_away = !["", "(null)"].contains(&named.as_str()) && kernel_drivers.all(|driver| driver != named);
        is_kept_away.then(|| "its driver_override keeps its driver away".into())
    }

    /// The firmware's display often has no driver on a server, and is no accelerator unless others like it are there.
    fn is_console(&self, address: PciAddress, function: &PciFunction) -> bool {
        let alike = self.accelerators.values().filter(|other| other.device_id == function.device_id);
        function.is_vga() && alike.count() == 1 && read(&self.bus.folder(address).join("boot_vga")) == "1"
    }

    fn is_booting(&self) -> bool {
        let uptime = read(&self.bus.root.join("proc/uptime"));
        uptime.split(' ').next().and_then(|seconds| seconds.parse::<f64>().ok()).is_some_and(|up| up < BOOT_SECONDS)
    }
}

/// Empty if it cannot be read.
fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().into()
}
