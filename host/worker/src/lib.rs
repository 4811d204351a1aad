//! Child processes: start, messages, deadlines, restart.
//!
//! A worker is this same binary, started as `accelmon worker ROLE`. A [`Service`] says which messages it takes, a
//! [`Role`] gives a service its name and its code, and a [`Worker`] is the daemon's end. [`Isolated`] builds on those to
//! run a plain driver in a worker. [`command`] runs a site's own programs.

mod allocator;
mod channel;
mod client;
pub mod command;
mod isolated;
mod output;
mod process;
mod serve;
mod service;

pub use allocator::{page_out, tune_allocator};
pub use client::{KillSwitch, Worker};
pub use isolated::{Calls, Isolated, IsolatedDriver, Reopen, SerialCalls, Timeouts, protocol as driver_protocol};
pub use process::has_workers_other_than;
pub use serve::Runnable;
pub use service::{Handler, Message, NoRequests, Reply, ReplyTo, Role, Service, Started, decode, encode};
