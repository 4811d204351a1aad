//! The calls that nvml-wrapper lacks, or offers without an argument that is needed here.

use super::Gpu;
use super::call::Raw;
use nvml_wrapper::error::{NvmlError, nvml_sym, nvml_try};
use nvml_wrapper_sys::bindings as sys;

/// Calls `nvmlDevice...(gpu, arguments...)`.
macro_rules! call {
    ($gpu:expr, $function:ident($($argument:expr),*)) => {{
        let function = nvml_sym($gpu.nvml().lib().$function.as_ref())?;
        // SAFETY: the handle came from this library, which stays loaded. Every use below passes integers, and
        // references to single values where nvml.h asks for a pointer to one.
        #[allow(unsafe_code)]
        let code = unsafe { function($gpu.handle(), $($argument),*) };
        nvml_try(code)?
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
    call!(gpu, nvmlDeviceGetFieldValues(1, &mut sample));
    nvml_try(sample.nvmlReturn)?;
    // SAFETY: all of the union's bytes were initialised above, and each member is a plain number.
    #[allow(unsafe_code)]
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
    let [mut corrected, mut uncorrected, mut pending, mut failed] = [0; 4];
    call!(gpu, nvmlDeviceGetRemappedRows(&mut corrected, &mut uncorrected, &mut pending, &mut failed));
    Ok([corrected, uncorrected, pending.min(1), failed.min(1)])
}

pub fn jpeg_utilization(gpu: &Gpu) -> Result<u32, NvmlError> {
    let (mut percent, mut period) = (0, 0);
    call!(gpu, nvmlDeviceGetJpgUtilization(&mut percent, &mut period));
    Ok(percent)
}

pub fn module_id(gpu: &Gpu) -> Result<u32, NvmlError> {
    let mut id = 0;
    call!(gpu, nvmlDeviceGetModuleId(&mut id));
    Ok(id)
}

/// The ids of a MIG device's GPU instance and compute instance.
pub fn instance_ids(gpu: &Gpu) -> Result<(u32, u32), NvmlError> {
    let (mut gpu_instance, mut compute_instance) = (0, 0);
    call!(gpu, nvmlDeviceGetGpuInstanceId(&mut gpu_instance));
    call!(gpu, nvmlDeviceGetComputeInstanceId(&mut compute_instance));
    Ok((gpu_instance, compute_instance))
}

pub fn link_ends_at_switch(gpu: &Gpu, link: u32) -> Result<bool, NvmlError> {
    let mut kind = 0;
    call!(gpu, nvmlDeviceGetNvLinkRemoteDeviceType(link, &mut kind));
    Ok(kind == sys::nvmlIntNvLinkDeviceType_enum_NVML_NVLINK_DEVICE_TYPE_SWITCH)
}
