//! NVIDIA's GPUs: NVML for readings, and OpenCL for tests.

use crate::nvml::NvmlDriver;
use crate::opencl::{self, OpenClVendor};
use crate::vendor::{ConfiguredVendor, FunctionKind, PciVendor, Unlisted, UnlistedCard, Vendor, classify_gpu};
use crate::vulkan;
use accelmon_core::Node;
use accelmon_core::names::KubernetesNames;
use accelmon_protocols::Route;
use accelmon_protocols::compute::ComputeService;
use accelmon_protocols::counters::CountersService;
use accelmon_worker::Isolated;
use rustix::fs::{Access, access};
use serde::Deserialize;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const PCI_ID: u16 = 0x10de;
/// An NVSwitch has the class of "other bridge".
const NVSWITCH_CLASS: u16 = 0x0680;

pub const NVIDIA: Vendor = Vendor {
    name: "nvidia",
    drivers: &["nvml"],
    config_keys: &["nvml"],
    configure: |file| Ok(Box::new(file.parse::<NvidiaConfig>()?)),
    workers: &[Isolated::<NvmlDriver>::WORKER, &opencl::ROLE, &vulkan::ROLE],
    pci: Some(PciVendor {
        id: PCI_ID,
        classify,
        kernel_driver: Some("nvidia"),
        rival_kernel_driver: Some("nouveau"),
        is_excluded,
        judge_unlisted,
    }),
    kubernetes: KubernetesNames { claimed: claimed_name, ..KubernetesNames::PLAIN },
};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct NvidiaConfig {
    nvml: NvmlSettings,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NvmlSettings {
    library: Option<PathBuf>,
}

impl ConfiguredVendor for NvidiaConfig {
    fn attach(&self, node: &Arc<Node>, _: &Path, is_wanted: &dyn Fn(&str) -> bool) {
        if is_wanted("nvml") {
            let library = self.nvml.library.clone().map(PathBuf::into_os_string);
            node.attach("nvml", move || Arc::new(Isolated::<NvmlDriver>::new(library.clone())));
        }
    }

    fn compute_route(&self) -> Option<Route<ComputeService>> {
        let runtime = "the driver's libnvidia-opencl.so.1".into();
        // Containers get NVIDIA's library, but seldom the file that tells the loader of it.
        let default_icd = Some("libnvidia-opencl.so.1".into());
        Some(Route::new(opencl::ROLE, &OpenClVendor { id: PCI_ID, runtime, default_icd }))
    }

    fn counters_route(&self) -> Option<Route<CountersService>> {
        Some(Route::new(vulkan::ROLE, &()))
    }
}

fn classify(class: u16, device_id: u16) -> Option<FunctionKind> {
    if class == NVSWITCH_CLASS { Some(FunctionKind::FabricSwitch) } else { classify_gpu(class, device_id) }
}

fn is_excluded(card: &UnlistedCard) -> bool {
    let notes = fs::read_to_string(card.root.join(format!("proc/driver/nvidia/gpus/{}/information", card.address)));
    notes.unwrap_or_default().trim().lines().any(|line| line.starts_with("GPU Excluded:") && line.ends_with("Yes"))
}

fn judge_unlisted(card: &UnlistedCard) -> Unlisted {
    if card.listed_cards == 0 {
        return Unlisted::HiddenFromUs;
    }
    // A container or a cgroup may be given only some of the GPUs, and NVML then lists only those.
    if (1..=card.listed_cards).contains(&usable_device_files(card.root)) {
        return Unlisted::Expected;
    }
    Unlisted::Unusable("it is bound to nvidia, but NVML does not list it")
}

fn usable_device_files(root: &Path) -> usize {
    let files = fs::read_dir(root.join("dev")).into_iter().flatten().flatten();
    let is_gpu = |name: &str| name.strip_prefix("nvidia").is_some_and(|minor| minor.parse::<u32>().is_ok());
    let gpus = files.filter(|file| file.file_name().to_str().is_some_and(is_gpu));
    gpus.filter(|gpu| access(gpu.path(), Access::READ_OK | Access::WRITE_OK).is_ok()).count()
}

fn claimed_name(driver: &str, name: &str) -> Option<String> {
    match (driver, name.split('-').collect::<Vec<_>>().as_slice()) {
        // A MIG instance is named by its place, which NVML's ids do not give, so it stands for its GPU.
        ("gpu.nvidia.com", ["gpu", minor] | ["gpu", minor, "mig", ..]) => Some(format!("nvidia{minor}")),
        _ => None,
    }
}
