//! What a card is: its PCI identity, serial numbers, versions and modes.

use super::models::Models;
use super::sysfs::{self, SysfsProbe};
use accelmon_core::device::attribute;
use accelmon_core::{DeviceInfo, PciAddress};
use rustix::io::Errno;
use std::path::Path;

/// A made-up id that identifies no chip.
const PLACEHOLDER_ID: &str = "0123456789abcdef";

/// Files that state a card's partition modes, with their attributes.
pub const PARTITION_MODES: [(&str, &str); 2] = [
    ("current_compute_partition", attribute::COMPUTE_PARTITION),
    ("current_memory_partition", attribute::MEMORY_PARTITION),
];

/// Files that the kernel answers from memory, with their attributes.
const PLAIN_ATTRIBUTES: [(&str, &str); 6] = [
    ("vbios_version", attribute::FIRMWARE_VERSION),
    ("serial_number", attribute::SERIAL),
    ("product_number", "part_number"),
    ("revision", attribute::PCI_REVISION),
    ("xgmi_physical_id", attribute::MODULE_ID),
    ("mem_info_vram_vendor", "memory_vendor"),
];

/// What the kernel knows of any PCI device, whichever driver has it.
#[derive(Clone)]
pub struct Uevent {
    pub address: Option<PciAddress>,
    pub driver: Option<String>,
    pub device_id: u16,
    pub is_amd: bool,
    /// AMD's other vendor id, which its CPUs' root ports and Instinct's on-package switches have.
    pub has_cpu_vendor_id: bool,
    class: u32,
}

impl Uevent {
    pub fn read(device: &Path, probe: &SysfsProbe) -> Result<Self, Errno> {
        let path = device.join("uevent");
        let text = probe.note(&path, sysfs::read_text(&path))?;
        let value = |key| sysfs::value_of(&text, key, '=');
        let (vendor_id, device_id) = value("PCI_ID").and_then(|id| id.split_once(':')).unwrap_or_default();
        Ok(Self {
            address: value("PCI_SLOT_NAME").and_then(|address| address.parse().ok()),
            driver: value("DRIVER").map(str::to_owned),
            device_id: u16::from_str_radix(device_id, 16).unwrap_or_default(),
            is_amd: vendor_id == "1002",
            has_cpu_vendor_id: vendor_id == "1022",
            class: value("PCI_CLASS").and_then(|class| u32::from_str_radix(class, 16).ok()).unwrap_or_default(),
        })
    }

    pub fn is_bound_to_amdgpu(&self) -> bool {
        self.driver.as_deref() == Some("amdgpu")
    }

    /// Display controllers and processing accelerators, but not a card's audio function or bridges.
    pub fn is_amd_gpu(&self) -> bool {
        self.is_amd && matches!(self.class >> 16, 0x03 | 0x12)
    }

    /// MI200 and later. From MI300 on they are processing accelerators.
    pub fn is_instinct(&self) -> bool {
        self.class >> 16 == 0x12 || matches!(self.device_id, 0x7408..=0x7410 | 0x74a0..=0x74bf | 0x75a0..=0x75bf)
    }
}

pub fn outline(device: &Path, uevent: &Uevent, models: &mut Models, probe: &SysfsProbe) -> DeviceInfo {
    let model = probe.text(&device.join("product_name")).unwrap_or_else(|| {
        let revision = probe.text(&device.join("revision"));
        let revision = revision.and_then(|text| u8::from_str_radix(text.trim_start_matches("0x"), 16).ok());
        models.name(uevent.device_id, revision)
    });
    let is_real = |id: &String| id != PLACEHOLDER_ID && id.bytes().any(|digit| digit != b'0');
    let uuid = probe.text(&device.join("unique_id")).filter(is_real);
    DeviceInfo { vendor: "amd".into(), model, uuid, pci: uevent.address, ..DeviceInfo::default() }
}

/// The out-of-tree module states a version; the one in the kernel goes by the kernel's.
pub fn driver_version(root: &Path, probe: &SysfsProbe) -> Option<String> {
    ["sys/module/amdgpu/version", "proc/sys/kernel/osrelease"].iter().find_map(|file| probe.text(&root.join(file)))
}

pub fn add_attributes(device: &Path, device_id: u16, probe: &SysfsProbe, info: &mut DeviceInfo) {
    let mut set = |name: &str, value: Option<String>| info.attributes.extend(value.map(|value| (name.into(), value)));
    set(attribute::PCI_DEVICE_ID, Some(format!("{device_id:#06x}")));
    for (file, name) in PLAIN_ATTRIBUTES {
        set(name, probe.text(&device.join(file)).filter(|value| value != "unknown"));
    }
    for (file, name) in PARTITION_MODES {
        set(name, probe.text_if_awake(&device.join(file)));
    }
    // A machine without NUMA says -1.
    set(attribute::NUMA_NODE, probe.number::<u32>(&device.join("numa_node")).map(|node| node.to_string()));
    let is_virtual = VIRTUAL_FUNCTION_IDS.contains(&device_id) || device.join("physfn").exists();
    set(attribute::VIRTUAL_FUNCTION, is_virtual.then(|| "true".into()));
}

/// A guest has no `physfn` link, so there only the id tells. These are Instinct MI210 to MI355X.
const VIRTUAL_FUNCTION_IDS: [u16; 8] = [0x7410, 0x74b5, 0x74b6, 0x74b9, 0x74bc, 0x74bd, 0x75b0, 0x75b3];
