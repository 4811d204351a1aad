//! What passes from each version of a pushing sink to the next, so that a reload neither repeats nor skips a sample.

use super::batches::Cursors;
use super::news::Bookmark;
use crate::plugins::Shared;
use accelmon_core::Moment;
use accelmon_core::node::Watch;
use accelmon_delivery::Courier;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};

pub(super) struct Outlet {
    pub courier: Courier,
    /// Held for the whole of a push, so a stuck disk holds up one thread for each sink and no more.
    pub progress: tokio::sync::Mutex<Progress>,
    /// Keeps samples in the store until they have been pushed.
    pub history: Mutex<Option<Watch>>,
}

pub(super) struct Progress {
    pub cursors: Cursors,
    pub bookmark: Bookmark,
    /// When all samples had last been spooled.
    pub caught_up: Moment,
}

/// The outlets by their sinks' names. Each lasts a while beyond its sink, which may only be in the middle of an edit.
#[derive(Default)]
pub(crate) struct Outlets(Mutex<HashMap<String, Weak<Outlet>>>);

impl Outlets {
    /// Finds a sink's outlet, or opens one for the samples after `since`.
    pub(super) fn open(&self, shared: &Shared, name: &str, spool: &Path, since: Moment) -> anyhow::Result<Arc<Outlet>> {
        let mut outlets = self.0.lock();
        outlets.retain(|_, outlet| outlet.strong_count() > 0);
        if let Some(outlet) = outlets.get(name).and_then(Weak::upgrade) {
            return Ok(outlet);
        }
        let bookmark = Bookmark::load(shared, name);
        let progress = Progress { cursors: Cursors::starting_at(since), bookmark, caught_up: Moment::now() };
        let courier = Courier::start(name, spool.join(name))?;
        let outlet = Arc::new(Outlet { courier, progress: progress.into(), history: Mutex::default() });
        outlets.insert(name.into(), Arc::downgrade(&outlet));
        Ok(outlet)
    }
}
