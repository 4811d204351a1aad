//! AMD's GPUs: sysfs, with ROCm-SMI and rocprofiler laid over it.

use crate::amdgpu::{AmdControls, Amdgpu};
use crate::opencl::{self, OpenClVendor};
use crate::rocm_smi::{self, LibraryUse, RocmSmi, RocmSmiSettings};
use crate::rocprofiler::{self, Profiled, RocprofilerSettings};
use crate::vendor::{ConfigFile, ConfiguredVendor, PciVendor, Unlisted, UnlistedCard, Vendor, classify_gpu};
use crate::vulkan;
use accelmon_core::controls::Controls;
use accelmon_core::device::attribute::KERNEL_NAMES;
use accelmon_core::driver::Driver;
use accelmon_core::names::KubernetesNames;
use accelmon_core::toml_file::choice;
use accelmon_core::{DeviceInfo, Node};
use accelmon_protocols::Route;
use accelmon_protocols::compute::ComputeService;
use accelmon_protocols::counters::CountersService;
use serde::Deserialize;
use std::path::Path;
use std::sync::Arc;

const PCI_ID: u16 = 0x1002;

pub const AMD: Vendor = Vendor {
    name: "amd",
    drivers: &["amdgpu", "rocm-smi"],
    config_keys: &["amd_driver", "rocm_smi", "rocprofiler"],
    configure,
    workers: &[rocm_smi::WORKER, &rocprofiler::ROLE, &opencl::ROLE, &vulkan::ROLE],
    pci: Some(PciVendor {
        id: PCI_ID,
        classify: classify_gpu,
        kernel_driver: Some("amdgpu"),
        rival_kernel_driver: None,
        is_excluded: |_| false,
        judge_unlisted,
    }),
    kubernetes: KubernetesNames { claimed: claimed_name, resolve_alias: first_partition, ..KubernetesNames::PLAIN },
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct AmdConfig {
    amd_driver: AmdDriver,
    rocm_smi: RocmSmiSettings,
    rocprofiler: RocprofilerSettings,
}

/// Where AMD GPUs' readings come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, strum::EnumString, strum::VariantNames)]
#[serde(try_from = "String")]
#[strum(serialize_all = "kebab-case")]
enum AmdDriver {
    #[default]
    Amdgpu,
    RocmSmi,
}

impl TryFrom<String> for AmdDriver {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        choice(&word)
    }
}

fn configure(file: &ConfigFile) -> anyhow::Result<Box<dyn ConfiguredVendor>> {
    let mut config: AmdConfig = file.parse()?;
    if let Some(word) = file.override_of("amd_driver") {
        config.amd_driver = choice(word).map_err(anyhow::Error::msg)?;
    }
    file.resolve(&mut config.rocm_smi.library);
    file.resolve(&mut config.rocprofiler.library);
    Ok(Box::new(config))
}

impl ConfiguredVendor for AmdConfig {
    fn attach(&self, node: &Arc<Node>, root: &Path, is_wanted: &dyn Fn(&str) -> bool) {
        let (name, library_use) = match (is_wanted("amdgpu"), is_wanted("rocm-smi"), self.amd_driver) {
            (false, false, _) => return,
            (false, true, _) | (true, _, AmdDriver::RocmSmi) => ("rocm-smi", Some(LibraryUse::Readings)),
            (true, true, AmdDriver::Amdgpu) => ("amdgpu", Some(LibraryUse::ExtrasOnly)),
            (true, false, AmdDriver::Amdgpu) => ("amdgpu", None),
        };
        let config = self.clone();
        let root = root.to_owned();
        node.attach(name, move || {
            let driver: Arc<dyn Driver> = match library_use {
                Some(library_use) => Arc::new(RocmSmi::new(&root, config.rocm_smi.clone(), library_use)),
                None => Arc::new(Amdgpu::new(&root)),
            };
            Profiled::over(driver, &root, &config.rocprofiler)
        });
    }

    fn controls(&self, root: &Path) -> Option<Arc<dyn Controls>> {
        Some(Arc::new(AmdControls::new(root)))
    }

    fn compute_route(&self) -> Option<Route<ComputeService>> {
        let runtime = "ROCm's OpenCL runtime (rocm-opencl-runtime)".into();
        Some(Route::new(opencl::ROLE, &OpenClVendor { id: PCI_ID, runtime, default_icd: None }))
    }

    fn counters_route(&self) -> Option<Route<CountersService>> {
        Some(Route::new(vulkan::ROLE, &()))
    }
}

fn judge_unlisted(card: &UnlistedCard) -> Unlisted {
    let drm_folder = card.root.join(format!("sys/bus/pci/devices/{}/drm", card.address));
    let mut entries = std::fs::read_dir(drm_folder).into_iter().flatten().flatten();
    let is_started = entries.any(|entry| card.root.join("sys/class/drm").join(entry.file_name()).exists());
    if is_started { Unlisted::HiddenFromUs } else { Unlisted::Unusable("amdgpu has not started it") }
}

fn claimed_name(driver: &str, name: &str) -> Option<String> {
    match (driver, name.split('-').collect::<Vec<_>>().as_slice()) {
        ("gpu.amd.com", ["gpu", _card, render]) => Some(format!("renderD{render}")),
        _ => None,
    }
}

/// AMD's plugin calls a card's first partition by the card's address. The two share a render node.
fn first_partition(resource: &str, device: &DeviceInfo) -> Option<String> {
    let kernel_names = device.attributes.get(KERNEL_NAMES).filter(|_| resource.starts_with("amd.com/"))?;
    kernel_names.split(',').find(|name| name.starts_with("renderD")).map(String::from)
}
