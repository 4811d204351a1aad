//! What the daemon can ask of a worker that loads a device, and the checks on each request.

pub mod ascend;
pub mod compute;
pub mod counters;
mod provider;

pub use provider::{Provider, Route};
