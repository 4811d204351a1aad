//! Tests that need servers or other languages' toolchains. `make test-all` installs those.

mod languages;
mod opencl;
mod prometheus;
mod rdc;
mod servers;
mod sinks;
mod vulkan;
