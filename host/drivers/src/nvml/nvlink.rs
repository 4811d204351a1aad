//! A GPU's NVLinks, and its standing in the fabric of switches that they lead to.

use super::call::{Call, Pace};
use super::fields::{KIBI, ONE};
use super::{Gpu, raw};
use accelmon_core::catalog::*;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::field_id::*;
use nvml_wrapper_sys::bindings::{NVML_GPU_FABRIC_STATE_COMPLETED, NVML_GPU_FABRIC_STATE_NOT_SUPPORTED};

const LINK_IS_ASLEEP: f64 = 2.0;
/// NVML has no such state. It says "completed", and gives an error beside that.
const REGISTRATION_FAILED: u32 = 4;

pub fn calls() -> Vec<Call> {
    let states =
        (0..).zip(FABRIC_UP.members()).map(|(link, (_, field))| Call::number(field, ONE, move |gpu| is_up(gpu, link)));
    let traffic = [("read", NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX), ("written", NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX)]
        .map(|(direction, id)| {
            Call::number(FABRIC_TRAFFIC.of(direction), KIBI, move |gpu| raw::field(gpu, id, raw::ALL_LINKS))
        });
    let fabric = Call::numbers([FABRIC_STATE, FABRIC_HEALTH_MASK], ONE, registration);
    states.chain(traffic).chain(errors()).chain([fabric]).map(|call| call.at(Pace::Slow)).collect()
}

fn is_up(gpu: &Gpu, link: u32) -> Result<bool, NvmlError> {
    if gpu.link_wrapper_for(link).is_active()? {
        return Ok(true);
    }
    // MIG shuts the links down. It may have been turned on since the last scan, and that is no link failure.
    if gpu.mig_mode().is_ok_and(|mode| mode.current != 0 || mode.pending != 0) {
        return Err(NvmlError::NotSupported);
    }
    Ok(matches!(raw::field(gpu, NVML_FI_DEV_NVLINK_GET_STATE, link), Ok(Some(LINK_IS_ASLEEP))))
}

/// Up to Hopper, each total has an id of its own. Blackwell has other counters, which a scope sums.
fn errors() -> Vec<Call> {
    let total = |gpu: &Gpu, id| raw::field(gpu, id, 0);
    let summed = |kind, id| Call::number(FABRIC_ERRORS.of(kind), ONE, move |gpu| raw::field(gpu, id, raw::ALL_LINKS));
    vec![
        Call::number(FABRIC_ERRORS.of("crc"), ONE, move |gpu| {
            let flow_control = total(gpu, NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL)?;
            match total(gpu, NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL) {
                Err(NvmlError::NotSupported) => Ok(flow_control),
                data => Ok(flow_control.into_iter().chain(data?).reduce(|sum, count| sum + count)),
            }
        }),
        Call::number(FABRIC_ERRORS.of("retry"), ONE, move |gpu| {
            total(gpu, NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL)
        }),
        Call::number(FABRIC_ERRORS.of("recovery"), ONE, move |gpu| {
            match total(gpu, NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL) {
                Err(NvmlError::NotSupported) => {
                    raw::field(gpu, NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS, raw::ALL_LINKS)
                }
                count => count,
            }
        }),
        summed("failed_recovery", NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS),
        summed("symbol", NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS),
        summed("integrity", NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS),
    ]
}

/// The state, and the health mask.
fn registration(gpu: &Gpu) -> Result<[Option<f64>; 2], NvmlError> {
    let fabric = raw::fabric(gpu)?;
    let state = match fabric.state {
        NVML_GPU_FABRIC_STATE_NOT_SUPPORTED => return Err(NvmlError::NotSupported),
        NVML_GPU_FABRIC_STATE_COMPLETED if fabric.has_error => REGISTRATION_FAILED,
        state => state,
    };
    Ok([Some(state.into()), fabric.health_mask.map(f64::from)])
}
