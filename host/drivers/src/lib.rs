//! One folder per source of readings.

pub mod amdgpu;
pub mod kernel_log;
mod matching;
pub mod nvml;
pub mod opencl;
pub mod simulator;
pub mod vulkan;
mod xid;
