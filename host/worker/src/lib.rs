//! Child processes: start, messages, deadlines, restart.
//!
//! A worker is this same binary, started as `accelmon worker ROLE`. [`call`] uses one for a single request, a
//! [`Worker`] lasts for a session, and [`feed`] keeps a driver's sampler running in one.

mod allocator;
mod channel;
pub mod compute;
pub mod counters;
pub mod feed;
mod output;
mod parent;
mod process;
mod worker;

pub use allocator::{page_out, tune_allocator};
pub use parent::{Parent, answer};
pub use process::any_but;
pub use worker::{KillSwitch, Worker, call};
