//! Letting go of every device for a while, so that a driver can be reloaded or a card repartitioned.

use super::Node;
use super::link::NodeLink;
use crate::StateReason;
use std::sync::{Arc, Weak};

/// The drivers start afresh when this is dropped.
pub struct Release {
    node: Arc<Node>,
    /// Every thread and source of a stopped sampler holds its link, so the link is gone once they all are.
    links: Vec<Weak<NodeLink>>,
}

impl Node {
    /// Stops every driver. Returns `None` if they are released already.
    pub fn release(self: &Arc<Self>) -> Option<Release> {
        let mut sampling = self.sampling.lock();
        if sampling.drivers.is_released {
            return None;
        }
        sampling.drivers.is_released = true;
        let mut links = Vec::new();
        for driver in 0..sampling.drivers.attached.len() {
            self.unbind_all(&mut sampling, driver, &StateReason::Released);
            let attached = &mut sampling.drivers.attached[driver];
            attached.has_finished_discovery = true;
            if let Some(stopped) = attached.running.take() {
                links.push(Arc::downgrade(&stopped.link));
            }
        }
        drop(sampling);
        tracing::info!("the devices are released");
        Some(Release { node: self.clone(), links })
    }
}

impl Release {
    /// Whether the drivers have closed all that they had open.
    pub fn is_complete(&self) -> bool {
        self.links.iter().all(|link| link.strong_count() == 0)
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        let count = self.node.sampling.lock().drivers.attached.len();
        for driver in 0..count {
            self.node.start_sampler(driver);
        }
        self.node.sampling.lock().drivers.is_released = false;
    }
}
