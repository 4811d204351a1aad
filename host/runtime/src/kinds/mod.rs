//! How the host calls each kind of plugin.

pub mod derivation;
pub mod diagnostic;
mod resident;
pub mod sink;
