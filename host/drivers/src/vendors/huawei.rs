//! Huawei's Ascend NPUs: DCMI for readings, and the CANN toolkit for tests.

use crate::ascend::dcmi::DcmiDriver;
use crate::ascend::{self, VENDOR};
use crate::vendor::{
    ConfigFile, ConfiguredVendor, FunctionKind, PROCESSING_ACCELERATOR_CLASS, PciVendor, Unlisted, Vendor,
};
use crate::vulkan;
use accelmon_core::Node;
use accelmon_core::names::KubernetesNames;
use accelmon_protocols::Route;
use accelmon_protocols::ascend::AscendService;
use accelmon_protocols::compute::ComputeService;
use accelmon_protocols::counters::CountersService;
use accelmon_worker::Isolated;
use serde::Deserialize;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Huawei's CPUs have compression engines of the same class as its NPUs, but with other ids.
const NPU_DEVICE_IDS: RangeInclusive<u16> = 0xd000..=0xdfff;

pub const HUAWEI: Vendor = Vendor {
    name: VENDOR,
    drivers: &["ascend"],
    config_keys: &["ascend"],
    configure,
    workers: &[Isolated::<DcmiDriver>::WORKER, &ascend::ROLE, &ascend::COMPUTE_ROLE, &vulkan::ROLE],
    pci: Some(PciVendor {
        id: 0x19e5,
        classify,
        kernel_driver: None,
        rival_kernel_driver: None,
        is_excluded: |_| false,
        // DCMI counts its own missing chips, and some of its cards have no address to compare.
        judge_unlisted: |card| if card.listed_cards == 0 { Unlisted::HiddenFromUs } else { Unlisted::Expected },
    }),
    kubernetes: KubernetesNames { allocated: allocated_name, ..KubernetesNames::PLAIN },
};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct HuaweiConfig {
    ascend: AscendSettings,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AscendSettings {
    /// The path of `libdcmi.so`.
    dcmi: Option<PathBuf>,
    /// The folder that holds the toolkit's libraries.
    toolkit: Option<PathBuf>,
}

fn configure(file: &ConfigFile) -> anyhow::Result<Box<dyn ConfiguredVendor>> {
    let mut config: HuaweiConfig = file.parse()?;
    file.resolve(&mut config.ascend.dcmi);
    file.resolve(&mut config.ascend.toolkit);
    Ok(Box::new(config))
}

impl HuaweiConfig {
    fn toolkit(&self) -> Option<OsString> {
        self.ascend.toolkit.clone().map(PathBuf::into_os_string)
    }
}

impl ConfiguredVendor for HuaweiConfig {
    fn attach(&self, node: &Arc<Node>, _: &Path, is_wanted: &dyn Fn(&str) -> bool) {
        if is_wanted("ascend") {
            let library = self.ascend.dcmi.clone().map(PathBuf::into_os_string);
            node.attach("ascend", move || Arc::new(Isolated::<DcmiDriver>::new(library.clone())));
        }
    }

    fn compute_route(&self) -> Option<Route<ComputeService>> {
        Some(Route::new(ascend::COMPUTE_ROLE, &self.toolkit()))
    }

    fn counters_route(&self) -> Option<Route<CountersService>> {
        Some(Route::new(vulkan::ROLE, &()))
    }

    fn ascend_route(&self) -> Option<Route<AscendService>> {
        Some(Route::new(ascend::ROLE, &self.toolkit()))
    }
}

fn classify(class: u16, device_id: u16) -> Option<FunctionKind> {
    (class == PROCESSING_ACCELERATOR_CLASS && NPU_DEVICE_IDS.contains(&device_id)).then_some(FunctionKind::Accelerator)
}

/// An id is `Ascend910-3`, or for a slice of that chip `Ascend910-2c-100-3`.
fn allocated_name(resource: &str, id: &str) -> Option<String> {
    let is_npu = resource.starts_with("huawei.com/") && (id.starts_with("Ascend") || id.starts_with("npu-"));
    let (_, physical_id) = id.rsplit_once('-').filter(|_| is_npu)?;
    Some(format!("davinci{physical_id}"))
}
