//! Work on a device, apart from any runtime: what can be asked, what a backend supplies, and the checks between them.
//!
//! A worker wraps its [`Memory`] in a [`ComputeSession`], and gives that each [`ComputeRequest`] that the daemon sends.

mod backend;
mod ledger;
mod messages;
mod pattern;
mod session;

pub use backend::{Kernels, Memory};
pub use ledger::{ALIGNMENT, Ledger};
pub use messages::*;
pub use pattern::{Comparison, MAX_EXAMPLES, Mismatch, Pattern, PatternKind};
pub use session::ComputeSession;

use accelmon_core::Node;
use accelmon_core::store::Device;
use accelmon_worker::{Handler, Service, Started};
use serde::de::DeserializeOwned;

pub struct ComputeService;

impl Service for ComputeService {
    type Start = Opening;
    type Hello = Capabilities;
    type Refusal = Error;
    type Request = ComputeRequest;
}

/// Starts the service in a worker, over the backend that `open` makes.
pub fn start(open: impl FnOnce() -> Result<Box<dyn Memory>>) -> Started<ComputeService> {
    // If the node runs short of memory, the kernel should end a test before anything else.
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    let mut session = ComputeSession::new(open()?)?;
    Ok((session.capabilities().clone(), Handler::serial(move |request| session.handle(request))))
}

impl Opening {
    pub fn of(node: &Node, device: &Device, options: Vec<u8>) -> Self {
        let device = device.identity().info.clone();
        let all = node.devices();
        let cards = all.iter().filter_map(|other| other.identity().info.pci);
        Self { other_cards: cards.filter(|&card| Some(card) != device.pci).collect(), device, options }
    }

    /// The options of the route that led to this worker.
    pub fn options<T: DeserializeOwned>(&self) -> Result<T> {
        let options = accelmon_worker::decode(&self.options);
        options.map_err(|error| ErrorKind::Failed.because(format!("the worker cannot read its options: {error}")))
    }
}
