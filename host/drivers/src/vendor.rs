//! What a row of the table of vendors holds. The rest of the host reaches a vendor's drivers and runtimes through it.

use accelmon_core::Node;
use accelmon_core::controls::Controls;
use accelmon_core::names::KubernetesNames;
use accelmon_core::toml_file::parse_toml;
use accelmon_protocols::Route;
use accelmon_protocols::ascend::AscendService;
use accelmon_protocols::compute::ComputeService;
use accelmon_protocols::counters::CountersService;
use accelmon_worker::Runnable;
use serde::de::DeserializeOwned;
use std::fmt::Debug;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub struct Vendor {
    /// As its drivers put it in `DeviceInfo::vendor`.
    pub name: &'static str,
    /// The names that the config's `drivers` list takes, and under which its drivers are attached.
    pub drivers: &'static [&'static str],
    /// The top-level keys and tables of the config that `configure` reads.
    pub config_keys: &'static [&'static str],
    pub configure: fn(&ConfigFile) -> anyhow::Result<Box<dyn ConfiguredVendor>>,
    /// Every worker that its drivers and routes start.
    pub workers: &'static [&'static dyn Runnable],
    /// With `None`, the survey of the PCI bus ignores its cards.
    pub pci: Option<PciVendor>,
    pub kubernetes: KubernetesNames,
}

/// A vendor with its part of the config read.
pub trait ConfiguredVendor: Debug + Send + Sync {
    /// Attaches the drivers whose names are wanted. `root` stands for `/`.
    fn attach(&self, node: &Arc<Node>, root: &Path, is_wanted: &dyn Fn(&str) -> bool);

    fn controls(&self, _root: &Path) -> Option<Arc<dyn Controls>> {
        None
    }

    fn compute_route(&self) -> Option<Route<ComputeService>> {
        None
    }

    fn counters_route(&self) -> Option<Route<CountersService>> {
        None
    }

    fn ascend_route(&self) -> Option<Route<AscendService>> {
        None
    }
}

/// The main config, from which each vendor reads its own keys.
pub struct ConfigFile<'a> {
    pub path: &'a Path,
    /// It is empty if there is no file.
    pub bytes: &'a [u8],
    /// The keys that a flag or a variable overrides, with their values.
    pub overrides: &'a [(&'a str, String)],
}

impl ConfigFile<'_> {
    /// `T` must ignore top-level keys that it does not know.
    pub fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        parse_toml(self.path, self.bytes)
    }

    pub fn override_of(&self, key: &str) -> Option<&str> {
        self.overrides.iter().find(|(name, _)| *name == key).map(|(_, value)| value.as_str())
    }

    /// Makes a relative path start from the config's folder.
    pub fn resolve(&self, path: &mut Option<PathBuf>) {
        if let Some(path) = path {
            *path = self.path.with_file_name("").join(&path);
        }
    }
}

/// How to find a vendor's cards on the PCI bus, and to tell why its driver does not list one.
#[derive(Clone, Copy)]
pub struct PciVendor {
    pub id: u16,
    /// Tells what a function is from its class and subclass, and its device id.
    pub classify: fn(class: u16, device_id: u16) -> Option<FunctionKind>,
    /// The kernel's driver for jobs. With `None`, any driver may be it.
    pub kernel_driver: Option<&'static str>,
    /// Another of the kernel's drivers, which takes the cards unless it is kept away and which runs no jobs.
    pub rival_kernel_driver: Option<&'static str>,
    /// Whether the kernel's driver has been told to leave a card alone.
    pub is_excluded: fn(&UnlistedCard) -> bool,
    /// Judges a card that the kernel's driver has, and that none of our drivers lists as up.
    pub judge_unlisted: fn(&UnlistedCard) -> Unlisted,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FunctionKind {
    Accelerator,
    /// A switch between accelerators. Errors of the bridges above it matter too.
    FabricSwitch,
}

pub const PROCESSING_ACCELERATOR_CLASS: u16 = 0x1200;
const DISPLAY_CLASSES: RangeInclusive<u16> = 0x0300..=0x03ff;

/// For a vendor all of whose display controllers and processing accelerators are GPUs.
pub fn classify_gpu(class: u16, _device_id: u16) -> Option<FunctionKind> {
    (class == PROCESSING_ACCELERATOR_CLASS || DISPLAY_CLASSES.contains(&class)).then_some(FunctionKind::Accelerator)
}

pub struct UnlistedCard<'a> {
    /// It stands for `/`.
    pub root: &'a Path,
    pub address: accelmon_core::PciAddress,
    /// How many cards of the same vendor the node lists.
    pub listed_cards: usize,
}

pub enum Unlisted {
    /// The card may be well, and only hidden from accelmon.
    HiddenFromUs,
    /// Jobs cannot use the card, for this reason.
    Unusable(&'static str),
    /// There is nothing to report.
    Expected,
}
