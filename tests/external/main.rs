//! Tests that need servers or other languages' toolchains. `make test-all` installs those.

mod client_certificates;
mod deployment;
mod faults;
mod gpu_metrics;
mod kubelet;
mod languages;
mod monitoring;
mod opencl;
mod page;
mod programs;
mod prometheus;
mod rdc;
mod reach_examples;
mod rocm_smi;
mod servers;
mod sinks;
mod slurm;
mod top;
mod vulkan;
