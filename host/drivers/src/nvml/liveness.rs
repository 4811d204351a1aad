//! Tells whether a GPU still answers. NVML goes on giving a dead one's name and memory size from its own records.

use super::call::absence;
use super::{Gpu, raw};
use accelmon_core::catalog::{CLOCK_CORE, POWER, TEMPERATURE_EDGE, UTILIZATION};
use accelmon_core::driver::Outage;
use accelmon_core::{Absence, FieldId};
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::field_id::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION;

/// Fields that only a running GPU can give.
pub const VITAL_FIELDS: [FieldId; 4] = [TEMPERATURE_EDGE, POWER, CLOCK_CORE, UTILIZATION];

pub const GONE: Outage = Outage::silent("the driver reports it gone");

/// Makes the calls behind the vital fields. A GPU that lacks them all, as a virtual one may, has no outage.
pub fn outage(gpu: &Gpu) -> Option<Outage> {
    let calls: [fn(&Gpu) -> Option<NvmlError>; 4] = [
        |gpu| gpu.temperature(TemperatureSensor::Gpu).err(),
        |gpu| gpu.power_usage().err(),
        |gpu| gpu.clock_info(Clock::Graphics).err(),
        |gpu| gpu.utilization_rates().err(),
    ];
    let errors: Vec<_> = calls.into_iter().map(|call| call(gpu)).collect::<Option<_>>()?;
    let needs_reset = errors.iter().any(|error| matches!(error, NvmlError::ResetRequired));
    let has_failed = errors.into_iter().any(|error| absence(error) == Absence::Error);
    has_failed.then(|| Outage::silent(reason(gpu, needs_reset)))
}

/// A lost device has no readings, so the reason is the only place left for what the driver asks for.
fn reason(gpu: &Gpu, needs_reset: bool) -> &'static str {
    let action = raw::field(gpu, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 0).ok().flatten();
    match (action.map(|action| action as u32), needs_reset) {
        (Some(2 | 7), _) => "it does not answer, and the driver asks for a reboot of the node",
        (Some(1 | 4 | 6), _) | (_, true) => "it does not answer, and the driver asks for a reset of the GPU",
        _ => "it does not answer NVML",
    }
}
