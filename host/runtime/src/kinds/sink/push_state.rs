//! What passes from each version of a pushing sink to the next, so that a reload neither repeats nor skips a sample.

use super::batches::Cursors;
use super::news::NewsCursor;
use crate::services::Services;
use accelmon_core::Moment;
use accelmon_core::node::Watch;
use accelmon_delivery::SinkSender;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};

pub(super) struct PushState {
    pub sender: Arc<SinkSender>,
    /// Held for the whole of a push, so a stuck disk holds up one thread for each sink and no more.
    pub position: tokio::sync::Mutex<PushPosition>,
    /// Keeps samples in the store until they have been pushed.
    pub history: Mutex<Option<Watch>>,
}

/// How far a sink has got.
pub(super) struct PushPosition {
    pub samples: Cursors,
    pub news: NewsCursor,
    /// When all samples had last been spooled.
    pub caught_up: Moment,
}

/// By sink name. Each state lasts a while beyond its sink, whose files may only be in the middle of an edit.
#[derive(Default)]
pub struct PushStates(HashMap<String, Weak<PushState>>);

impl PushStates {
    /// Finds a sink's state, or starts one for the samples after `since`.
    pub(super) fn open(
        &mut self,
        services: &Services,
        name: &str,
        spool: &Path,
        since: Moment,
    ) -> anyhow::Result<Arc<PushState>> {
        self.0.retain(|_, state| state.strong_count() > 0);
        if let Some(state) = self.0.get(name).and_then(Weak::upgrade) {
            return Ok(state);
        }
        let position = PushPosition {
            samples: Cursors::starting_at(since),
            news: NewsCursor::load(services, name),
            caught_up: services.node.clock().now(),
        };
        let sender = Arc::new(SinkSender::start(name, spool.join(name))?);
        let state = Arc::new(PushState { sender, position: position.into(), history: Mutex::default() });
        self.0.insert(name.into(), Arc::downgrade(&state));
        Ok(state)
    }
}
