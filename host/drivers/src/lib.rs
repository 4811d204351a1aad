//! One folder per source of readings.

pub mod amdgpu;
pub mod ascend;
mod ffi;
pub mod kernel_log;
mod matching;
pub mod nvml;
pub mod opencl;
pub mod pci_bus;
pub mod rocm_smi;
pub mod rocprofiler;
pub mod simulator;
pub mod vendor;
pub mod vendors;
pub mod vulkan;
