//! The calls that nvml-wrapper lacks, or offers without an argument that is needed here.
#![allow(unsafe_code)]

use super::Gpu;
use super::call::Raw;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings as sys;

/// Calls `nvmlDevice...(gpu, arguments...)`, and returns early if that fails. It needs an `unsafe` block.
///
/// A `Gpu`'s handle came from this library, which stays loaded, so each use has only its own arguments to answer for.
macro_rules! call {
    ($gpu:expr, $function:ident($($argument:expr),*)) => {{
        let function = nvml_sym($gpu.nvml().lib().$function.as_ref())?;
        nvml_try(function($gpu.handle(), $($argument),*))?
    }};
}

/// The scope that sums a counter over every NVLink.
pub const ALL_LINKS: u32 = u32::MAX;

pub fn field(gpu: &Gpu, id: u32, scope: u32) -> Result<Option<f64>, NvmlError> {
    let mut sample = sys::nvmlFieldValue_t {
        fieldId: id,
        scopeId: scope,
        timestamp: 0,
        latencyUsec: 0,
        valueType: 0,
        nvmlReturn: sys::nvmlReturn_enum_NVML_ERROR_NOT_SUPPORTED,
        value: sys::nvmlValue_t { ullVal: 0 },
    };
    // SAFETY: the function is told of one value, and is given one.
    unsafe { call!(gpu, nvmlDeviceGetFieldValues(1, &mut sample)) };
    nvml_try(sample.nvmlReturn)?;
    // SAFETY: all of the union's bytes were initialised above, and each member is a plain number.
    unsafe {
        match sample.valueType {
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_DOUBLE => Ok(Some(sample.value.dVal)),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_INT => Ok(sample.value.uiVal.known()),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG
            | sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_LONG_LONG => Ok(sample.value.ullVal.known()),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_LONG_LONG => Ok(Some(sample.value.sllVal as f64)),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_SIGNED_INT => Ok(Some(sample.value.siVal.into())),
            sys::nvmlValueType_enum_NVML_VALUE_TYPE_UNSIGNED_SHORT => Ok(Some(sample.value.usVal.into())),
            other => Err(NvmlError::UnexpectedVariant(other)),
        }
    }
}

/// Rows remapped for corrected errors and for uncorrected ones, whether a remap is pending, and whether one failed.
pub fn remapped_rows(gpu: &Gpu) -> Result<[u32; 4], NvmlError> {
    let mut corrected = 0;
    let mut uncorrected = 0;
    let mut pending = 0;
    let mut failed = 0;
    // SAFETY: each reference is to the one integer that the function writes there.
    unsafe { call!(gpu, nvmlDeviceGetRemappedRows(&mut corrected, &mut uncorrected, &mut pending, &mut failed)) };
    Ok([corrected, uncorrected, pending.min(1), failed.min(1)])
}

pub fn jpeg_utilization(gpu: &Gpu) -> Result<u32, NvmlError> {
    let mut percent = 0;
    let mut period = 0;
    // SAFETY: each reference is to the one integer that the function writes there.
    unsafe { call!(gpu, nvmlDeviceGetJpgUtilization(&mut percent, &mut period)) };
    Ok(percent)
}

pub fn module_id(gpu: &Gpu) -> Result<u32, NvmlError> {
    let mut id = 0;
    // SAFETY: each reference is to the one integer that the function writes there.
    unsafe { call!(gpu, nvmlDeviceGetModuleId(&mut id)) };
    Ok(id)
}

/// The ids of a MIG device's GPU instance and compute instance.
pub fn instance_ids(gpu: &Gpu) -> Result<(u32, u32), NvmlError> {
    let mut gpu_instance = 0;
    let mut compute_instance = 0;
    // SAFETY: each reference is to the one integer that the function writes there.
    unsafe { call!(gpu, nvmlDeviceGetGpuInstanceId(&mut gpu_instance)) };
    // SAFETY: each reference is to the one integer that the function writes there.
    unsafe { call!(gpu, nvmlDeviceGetComputeInstanceId(&mut compute_instance)) };
    Ok((gpu_instance, compute_instance))
}

pub fn link_ends_at_switch(gpu: &Gpu, link: u32) -> Result<bool, NvmlError> {
    let mut kind = 0;
    // SAFETY: each reference is to the one integer that the function writes there.
    unsafe { call!(gpu, nvmlDeviceGetNvLinkRemoteDeviceType(link, &mut kind)) };
    Ok(kind == sys::nvmlIntNvLinkDeviceType_enum_NVML_NVLINK_DEVICE_TYPE_SWITCH)
}

/// What NVML expects in the first member of a structure that has versions.
fn struct_version<T>(number: u32) -> u32 {
    size_of::<T>() as u32 | number << 24
}

pub struct Fabric {
    pub state: u32,
    /// It means something only once the state is "completed".
    pub has_error: bool,
    /// Older drivers have none.
    pub health_mask: Option<u32>,
}

pub fn fabric(gpu: &Gpu) -> Result<Fabric, NvmlError> {
    if gpu.nvml().lib().nvmlDeviceGetGpuFabricInfoV.is_err() {
        let mut info = sys::nvmlGpuFabricInfo_t { clusterUuid: [0; 16], status: 0, cliqueId: 0, state: 0 };
        // SAFETY: the reference is to one structure of the type that the function fills.
        unsafe { call!(gpu, nvmlDeviceGetGpuFabricInfo(&mut info)) };
        return Ok(Fabric { state: info.state.into(), has_error: info.status != 0, health_mask: None });
    }
    // Version 3 only adds a member at the end, and every driver with this call knows version 2.
    let mut info = sys::nvmlGpuFabricInfo_v3_t {
        version: struct_version::<sys::nvmlGpuFabricInfo_v2_t>(2),
        clusterUuid: [0; 16],
        status: 0,
        cliqueId: 0,
        state: 0,
        healthMask: 0,
        healthSummary: 0,
    };
    // SAFETY: the structure is at least as large as its `version` says.
    unsafe { call!(gpu, nvmlDeviceGetGpuFabricInfoV(&mut info)) };
    Ok(Fabric { state: info.state.into(), has_error: info.status != 0, health_mask: Some(info.healthMask) })
}

/// Whether a memory channel waits to be replaced by a spare, and whether a TPC does.
pub fn pending_repairs(gpu: &Gpu) -> Result<[bool; 2], NvmlError> {
    let version = struct_version::<sys::nvmlRepairStatus_v1_t>(1);
    let mut status = sys::nvmlRepairStatus_v1_t { version, bChannelRepairPending: 0, bTpcRepairPending: 0 };
    // SAFETY: the structure is at least as large as its `version` says.
    unsafe { call!(gpu, nvmlDeviceGetRepairStatus(&mut status)) };
    Ok([status.bChannelRepairPending != 0, status.bTpcRepairPending != 0])
}

pub fn exceeds_sram_threshold(gpu: &Gpu) -> Result<bool, NvmlError> {
    // SAFETY: every member is a plain number.
    let mut status: sys::nvmlEccSramErrorStatus_v1_t = unsafe { std::mem::zeroed() };
    status.version = struct_version::<sys::nvmlEccSramErrorStatus_v1_t>(1);
    // SAFETY: the structure is at least as large as its `version` says.
    unsafe { call!(gpu, nvmlDeviceGetSramEccErrorStatus(&mut status)) };
    Ok(status.bThresholdExceeded != 0)
}

/// The bindings predate this call.
pub fn has_unrepairable_memory(gpu: &Gpu) -> Result<bool, NvmlError> {
    type Function = unsafe extern "C" fn(sys::nvmlDevice_t, *mut [u32; 4]) -> sys::nvmlReturn_t;
    // The structure is one flag, and the rest is room in case a driver writes more.
    let mut status = [0; 4];
    // SAFETY: the type is that of nvml.h, and the handle came from this library, which stays loaded.
    let code = unsafe {
        let function = gpu.nvml().lib().__library.get::<Function>(b"nvmlDeviceGetUnrepairableMemoryFlag_v1\0");
        function.map_err(|_| NvmlError::FunctionNotFound)?(gpu.handle(), &mut status)
    };
    nvml_try(code).map(|()| status[0] != 0)
}
