//! Devices, fields, the sampler, the store and saved state. This crate knows no FFI, wasm or network.

pub mod backoff;
pub mod catalog;
pub mod clock;
pub mod controls;
pub mod device;
pub mod device_ids;
pub mod driver;
pub mod field;
pub mod files;
pub mod gate;
pub mod health;
pub mod host_memory;
pub mod jobs;
pub mod leases;
pub mod names;
pub mod node;
pub mod own_workers;
pub mod owners;
pub mod policies;
pub mod process;
pub mod reading;
mod sampler;
pub mod state;
pub mod store;
pub mod text;
pub mod toml_file;
pub mod units;
pub mod usage;
mod users;
pub mod watch;

pub use clock::{Clock, Moment};
pub use device::{DeviceIndex, DeviceInfo, DeviceState, PciAddress, StateReason};
pub use field::{FieldId, FieldInfo, Kind};
pub use node::Node;
pub use reading::{Absence, Sample, Value};
