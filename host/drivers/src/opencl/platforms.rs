//! Loads OpenCL, and asks its devices who they are.

use crate::matching::{self, Address, Listed};
use accelmon_core::PciAddress;
use accelmon_protocols::compute::ErrorKind::Unavailable;
use accelmon_protocols::compute::{Opening, Result};
use opencl3::device::{CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::DLOPEN_RUNTIME_LOAD_FAILED;
use opencl3::platform::{Platform, get_platforms};
use serde::{Deserialize, Serialize};
use std::env;

/// Khronos' loader takes a library's name in the first, and ocl-icd in the second.
const ICD_VARIABLES: [&str; 2] = ["OCL_ICD_FILENAMES", "OCL_ICD_VENDORS"];

/// The options of a route to the OpenCL worker.
#[derive(Serialize, Deserialize)]
pub struct OpenClVendor {
    /// The PCI vendor id, which OpenCL gives for each device.
    pub id: u16,
    /// What to install if OpenCL lists none of the vendor's GPUs.
    pub runtime: String,
    /// The library that the loader is told of, unless the environment names one.
    pub default_icd: Option<String>,
}

pub fn find_gpu(opening: &Opening) -> Result<Device> {
    let OpenClVendor { id: vendor_id, runtime, default_icd } = opening.options()?;
    if let Some(icd) = default_icd.filter(|_| ICD_VARIABLES.iter().all(|variable| env::var_os(variable).is_none())) {
        for variable in ICD_VARIABLES {
            // SAFETY: a worker opens its device before it has a second thread.
            unsafe { env::set_var(variable, &icd) };
        }
    }
    let mut platforms = platforms()?;
    // Mesa may offer the same card as the vendor's runtime. Jobs use the vendor's, so Mesa is tried last.
    platforms.sort_by_key(|platform| platform.vendor().is_ok_and(|vendor| vendor.contains("Mesa")));
    let mut others = 0;
    for platform in platforms {
        let mut devices = devices(platform, CL_DEVICE_TYPE_GPU);
        devices.retain(|device| device.vendor_id().is_ok_and(|id| id == u32::from(vendor_id)));
        if let Some(position) = matching::choose("OpenCL", &devices.iter().map(identify).collect::<Vec<_>>(), opening)?
        {
            return Ok(devices[position]);
        }
        others += devices.len();
    }
    Err(Unavailable.because(match others {
        0 => format!(
            "OpenCL lists no {} GPU; it needs {runtime}, and access to the device's files",
            opening.device.vendor
        ),
        _ => format!("none of the {others} GPUs that OpenCL lists has this device's UUID or PCI address"),
    }))
}

/// The CPU, standing in for a simulated device. It is never a GPU, whatever else PoCL drives.
pub fn find_pocl() -> Option<Device> {
    let is_pocl = |platform: &Platform| platform.name().is_ok_and(|name| name == "Portable Computing Language");
    platforms().ok()?.into_iter().filter(is_pocl).flat_map(|platform| devices(platform, CL_DEVICE_TYPE_CPU)).next()
}

fn platforms() -> Result<Vec<Platform>> {
    match get_platforms() {
        Err(error) if error.0 == DLOPEN_RUNTIME_LOAD_FAILED => Err(Unavailable
            .because("cannot load libOpenCL.so.1; install the OpenCL loader (ocl-icd-libopencl1 or ocl-icd)")),
        // A loader with no runtime gives an error, not an empty list.
        listed => Ok(listed.unwrap_or_default()),
    }
}

fn devices(platform: Platform, kind: u64) -> Vec<Device> {
    platform.get_devices(kind).unwrap_or_default().into_iter().map(Device::new).collect()
}

fn identify(device: &Device) -> Listed {
    let extensions = device.extensions().unwrap_or_default();
    let has = |wanted| extensions.split(' ').any(|extension| extension == wanted).then_some(());
    let address = |domain, bus, slot, function| PciAddress { domain, bus, slot, function };
    let full = has("cl_khr_pci_bus_info").and_then(|()| device.pcibusinfokhr_intel().ok()).map(|pci| {
        Address::Full(address(pci.pci_domain, pci.pci_bus as u8, pci.pci_device as u8, pci.pci_function as u8))
    });
    let partial = || {
        let pci = has("cl_amd_device_attribute_query").and_then(|()| device.topology_amd().ok())?;
        Some(Address::WithoutDomain(address(0, pci.bus as _, pci.device as _, pci.function as _)))
    };
    let uuid = has("cl_khr_device_uuid").and_then(|()| device.uuid_khr().ok()).map(u128::from_be_bytes);
    Listed { uuid, address: full.or_else(partial) }
}
