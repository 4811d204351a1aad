//! The host's side of each WIT interface that plugins import.
//!
//! Each is implemented on a small struct that borrows just what that interface uses. `sandbox/linker.rs` makes one for
//! each call.

pub mod ascend;
pub mod clocks;
pub mod commands;
pub mod compute;
pub mod config;
mod counters;
pub mod daemon;
pub mod delivery;
pub mod device_work;
pub mod endpoints;
pub mod events;
pub mod files;
pub mod health;
pub mod incidents;
pub mod kernel_log;
pub mod log;
pub mod node_fields;
pub mod outcome;
pub mod owners;
pub mod progress;
pub mod smi;
pub mod state;
pub mod types;
