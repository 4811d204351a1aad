//! Letting go of every device for a while, so that a driver can be reloaded or a card repartitioned.

use super::Node;
use crate::feed::Report;
use std::sync::{Arc, Weak};

/// The reason that a device gives for being unreachable meanwhile.
pub const RELEASED: &str = "it has been released";

/// The drivers start afresh when this is dropped.
pub struct Release {
    node: Arc<Node>,
    /// Each is held by every thread and source of its driver.
    ends: Vec<Weak<dyn Report>>,
}

impl Node {
    /// Stops every driver. `None` if they are released already.
    pub fn release(self: &Arc<Self>) -> Option<Release> {
        let (controls, ends): (Vec<_>, _) = self.disconnect()?.into_iter().unzip();
        drop(controls);
        tracing::info!("the devices are released");
        Some(Release { node: self.clone(), ends })
    }
}

impl Release {
    /// Whether the drivers have closed all that they had open.
    pub fn is_complete(&self) -> bool {
        self.ends.iter().all(|end| end.strong_count() == 0)
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        self.node.reconnect();
    }
}
