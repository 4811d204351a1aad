//! NVIDIA GPUs, read through NVML in a worker.

mod call;
mod describe;
mod driver;
mod events;
mod fields;
mod findings;
mod gpm;
mod liveness;
mod nvlink;
mod raw;
mod source;
mod survey;

pub use driver::NvmlDriver;

/// A GPU or a MIG instance. The library stays loaded until the worker ends.
type Gpu = nvml_wrapper::Device<'static>;
