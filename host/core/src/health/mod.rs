//! What has happened to the devices, and what is wrong with them now. Both outlast a restart.
//!
//! Memory holds the truth and the saved state follows it, so a full disk does not blind the checks.

mod event;
mod incidents;
mod journal;

pub use event::{Event, EventClass, EventCount, Occurrence, kind};
pub use incidents::{Incident, Incidents, Observation, Severity, Trouble};
pub use journal::{Entry, Journal, KernelCursor, Submission};

use crate::Node;
use crate::state::SavedState;
use std::sync::Arc;
use std::time::Duration;

pub struct Health {
    pub events: Arc<Journal>,
    pub incidents: Incidents,
}

impl Health {
    /// An incident that is not lasting closes once its check has found nothing for `clear_after`.
    pub fn start(node: &Node, saved: Arc<SavedState>, clear_after: Duration) -> anyhow::Result<Arc<Self>> {
        let events = Journal::start(node, saved.clone())?;
        Ok(Arc::new(Self { events, incidents: Incidents::load(saved, clear_after)? }))
    }
}
