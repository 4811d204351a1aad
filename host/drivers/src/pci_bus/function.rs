//! What sysfs says of one PCI function, and whether it is an accelerator.

use crate::vendor::{FunctionKind, PciVendor, Vendor};
use std::fs;
use std::path::Path;

const VGA_CLASS: u16 = 0x0300;

pub struct PciFunction {
    vendor_id: u16,
    pub device_id: u16,
    /// The class and subclass.
    class: u16,
    pub driver: Option<String>,
}

impl PciFunction {
    pub fn read(folder: &Path) -> Option<Self> {
        let text = fs::read_to_string(folder.join("uevent")).ok()?;
        let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        let (vendor_id, device_id) = value("PCI_ID=")?.split_once(':')?;
        let class = value("PCI_CLASS=").and_then(|class| u32::from_str_radix(class, 16).ok()).unwrap_or(0);
        Some(Self {
            vendor_id: u16::from_str_radix(vendor_id, 16).ok()?,
            device_id: u16::from_str_radix(device_id, 16).ok()?,
            class: (class >> 8) as u16,
            driver: value("DRIVER=").map(String::from),
        })
    }

    pub fn vendor<'a>(&self, vendors: &'a [Vendor]) -> Option<(&'a Vendor, &'a PciVendor)> {
        vendors.iter().find_map(|vendor| Some((vendor, vendor.pci.as_ref().filter(|pci| pci.id == self.vendor_id)?)))
    }

    /// Returns `None` for a function that is none of accelmon's business.
    pub fn kind(&self, vendors: &[Vendor]) -> Option<FunctionKind> {
        let (_, pci) = self.vendor(vendors)?;
        (pci.classify)(self.class, self.device_id)
    }

    pub fn is_vga(&self) -> bool {
        self.class == VGA_CLASS
    }
}
