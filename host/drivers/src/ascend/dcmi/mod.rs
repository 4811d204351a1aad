//! Telemetry through libdcmi, which runs in workers and takes one call at a time.

mod api;
mod chip;
mod describe;
mod driver;
mod faults;
mod fields;
mod source;
mod status;

pub use driver::DcmiDriver;
