//! Work on an NPU through libruntime or ACL, in a worker: for the `ascend` interface, and for `compute`.

mod api;
mod codes;
mod memory;
mod model;
mod session;
mod tasks;
mod things;

pub use memory::open as open_memory;
pub use session::Session;
