//! Work on a device, apart from any runtime: what can be asked, what a backend supplies, and the checks between them.
//!
//! A worker wraps its [`Memory`] in a [`Session`], and gives that each [`Request`] that the daemon sends.

mod backend;
mod ledger;
mod messages;
mod pattern;
mod session;

pub use backend::{Kernels, Memory};
pub use ledger::{ALIGNMENT, Ledger};
pub use messages::*;
pub use pattern::{Comparison, MAX_EXAMPLES, Mismatch, Pattern, PatternKind};
pub use session::Session;

use accelmon_core::store::Device;
use accelmon_core::{DeviceIndex, Node};

/// Knows which worker serves each device.
pub trait Provider: Send + Sync {
    fn route(&self, device: &Device) -> Result<Route>;

    /// That worker serves [`counters`](crate::counters) instead.
    fn counters_route(&self, device: &Device) -> Result<Route>;

    /// Comes before a run that will load these devices, and may block. The result is held until the run ends.
    ///
    /// Only made-up work can be asked to step aside.
    fn make_way(&self, _devices: &[DeviceIndex]) -> Box<dyn Send> {
        Box::new(())
    }
}

pub struct Route {
    /// The worker gets an [`Opening`], answers with `Result<Capabilities>`, and then serves [`Request`]s.
    pub role: &'static str,
    /// Passed on as [`Opening::options`].
    pub options: Vec<String>,
}

impl Opening {
    pub fn of(node: &Node, device: &Device, options: Vec<String>) -> Self {
        let device = device.identity().info.clone();
        let all = node.devices();
        let cards = all.iter().filter_map(|other| other.identity().info.pci);
        Self { other_cards: cards.filter(|&card| Some(card) != device.pci).collect(), device, options }
    }
}
