//! One folder per source of readings.

pub mod amdgpu;
pub mod kernel_log;
pub mod nvml;
pub mod opencl;
pub mod simulator;
mod xid;
