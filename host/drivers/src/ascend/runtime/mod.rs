//! Work on an NPU through libruntime or ACL, in a worker: for the `ascend` interface, and for `compute`.

mod api;
mod codes;
mod memory;
mod model;
mod resources;
mod session;
mod tasks;

pub use memory::open as open_memory;
pub use session::RuntimeSession;
