//! From a file's bytes to code that can be instantiated.

pub mod built_ins;
pub mod cache;
pub mod compile;
pub mod contract;
pub mod name;
pub mod sidecar;
