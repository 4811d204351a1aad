//! What a device is: its identity, fixed attributes, sensor limits and links.

use crate::FieldId;
use anyhow::Context;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

/// A device's number. It holds for as long as the host runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DeviceIndex(pub u32);

impl DeviceIndex {
    /// Stands for the node itself, as the holder of its own fields. It is in no list of devices.
    pub const NODE: Self = Self(u32::MAX);
}

impl fmt::Display for DeviceIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u8,
    pub slot: u8,
    pub function: u8,
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.slot, self.function)
    }
}

impl FromStr for PciAddress {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let parse = || {
            let (domain, rest) = text.trim().split_once(':')?;
            let (bus, rest) = rest.split_once(':')?;
            let (slot, function) = rest.split_once('.')?;
            let byte = |digits| u8::from_str_radix(digits, 16).ok();
            let domain = u32::from_str_radix(domain, 16).ok()?;
            Some(Self { domain, bus: byte(bus)?, slot: byte(slot)?, function: byte(function)? })
        };
        parse().with_context(|| format!("{text:?} is not a PCI address such as 0000:03:00.0"))
    }
}

/// What a driver knows of a device once it has opened it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    /// The name of the vendor's row in the table of vendors, or `simulated`.
    pub vendor: String,
    pub model: String,
    pub uuid: Option<String>,
    pub pci: Option<PciAddress>,
    /// Tells apart the chips of a card that share one address.
    pub chip: Option<u32>,
    /// Set for a partition. Its parent is the device with the same address and chip, and no partition.
    pub partition: Option<u32>,
    pub simulated: bool,
    /// Whatever else is known, under the names in [`attribute`].
    pub attributes: BTreeMap<String, String>,
    pub limits: Vec<Limit>,
    pub links: Vec<Link>,
}

/// Names in [`DeviceInfo::attributes`] that mean the same for every vendor. Numbers are decimal unless stated.
pub mod attribute {
    pub const DRIVER_VERSION: &str = "driver_version";
    pub const FIRMWARE_VERSION: &str = "firmware_version";
    pub const SERIAL: &str = "serial";
    /// Such as `gfx942` or `sm_90`.
    pub const ARCHITECTURE: &str = "architecture";
    pub const COMPUTE_UNITS: &str = "compute_units";
    /// The chiplets that hold those units (AMD's XCCs).
    pub const COMPUTE_DIES: &str = "compute_dies";
    /// What the kernel calls the device, such as `nvidia0` or `card1,renderD128`.
    pub const KERNEL_NAMES: &str = "kernel_names";
    pub const NUMA_NODE: &str = "numa_node";
    /// Hexadecimal with `0x`.
    pub const PCI_DEVICE_ID: &str = "pci_device_id";
    /// Hexadecimal with `0x`.
    pub const PCI_REVISION: &str = "pci_revision";
    /// The number that AMD's compute driver has for it.
    pub const KFD_ID: &str = "kfd_id";
    /// The slot on an OAM baseboard.
    pub const MODULE_ID: &str = "module_id";
    /// Devices with the same value share one fabric (an XGMI hive).
    pub const HIVE: &str = "hive";
    /// Such as `SPX`, `CPX` or `MIG`.
    pub const COMPUTE_PARTITION: &str = "compute_partition";
    /// Such as `NPS1`.
    pub const MEMORY_PARTITION: &str = "memory_partition";
    /// `true` for an SR-IOV virtual function.
    pub const VIRTUAL_FUNCTION: &str = "virtual_function";
    /// `true` where the device shares the host's memory.
    pub const INTEGRATED: &str = "integrated";
    /// The driver's number for a fan duty of 100%.
    pub const FAN_DUTY_SCALE: &str = "fan_duty_scale";
}

/// A threshold that the device itself states for a field, in that field's unit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    pub field: FieldId,
    pub kind: LimitKind,
    pub value: f64,
}

/// The thresholds of Linux's hwmon, onto which other drivers map theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum LimitKind {
    /// The top of the normal range.
    Max,
    /// The bottom of the normal range.
    Min,
    MaxHysteresis,
    MinHysteresis,
    /// Here the device slows down to protect itself.
    Critical,
    CriticalHysteresis,
    /// Here the device shuts down.
    Emergency,
    EmergencyHysteresis,
    CriticalMin,
    CriticalMinHysteresis,
    Offset,
    Lowest,
    Highest,
}

/// A connection from a device to another, or to a CPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// `xgmi`, `nvlink` or `pcie`.
    pub kind: String,
    pub peer: Peer,
    /// The driver's relative cost of using the link.
    pub weight: Option<u32>,
    /// In bytes per second.
    pub min_bandwidth: Option<f64>,
    pub max_bandwidth: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Peer {
    Device(PciAddress),
    /// The CPUs of this NUMA node.
    Cpu(u32),
    Switch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DeviceState {
    Up,
    /// Runtime-suspended: healthy, and not read.
    Suspended,
    /// A read has not returned.
    Unresponsive,
    /// Gone from the bus or the driver.
    Lost,
    /// Its driver or worker cannot reach it, which says nothing of the hardware.
    Unreachable,
}

impl DeviceState {
    pub fn is_up(self) -> bool {
        matches!(self, Self::Up | Self::Suspended)
    }
}

/// Why a device is not up. It reads as the text that users see.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum StateReason {
    /// The device is up, or its driver has yet to say anything of it.
    #[default]
    None,
    /// `accelmon release` has stopped its driver.
    Released,
    /// Its driver has started again after a release, and has found no device at all.
    NotFoundSinceRelease,
    Other(String),
}

impl Deref for StateReason {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::None => "",
            Self::Released => "it has been released",
            Self::NotFoundSinceRelease => "its driver has found no device since the release",
            Self::Other(text) => text,
        }
    }
}

impl From<&str> for StateReason {
    fn from(text: &str) -> Self {
        Self::Other(text.into())
    }
}

impl fmt::Display for StateReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}
