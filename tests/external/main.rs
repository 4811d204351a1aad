//! Tests that need servers or other languages' toolchains. `make test-all` installs those.

mod gpu_metrics;
mod languages;
mod opencl;
mod prometheus;
mod rdc;
mod rocm_smi;
mod servers;
mod sinks;
mod vulkan;
