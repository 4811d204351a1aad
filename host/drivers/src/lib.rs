//! One folder per source of readings.

pub mod amdgpu;
pub mod nvml;
pub mod simulator;
