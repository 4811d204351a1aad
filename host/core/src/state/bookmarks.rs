//! How far each pushing sink has got. Events, incidents and job reports are kept until every sink has received them.

use super::{SavedState, Shelf, Urgency};
use crate::health::Severity;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The last event, incident and job report that a sink has received.
///
/// It is saved as it is, so renaming a field changes the saved format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    pub event: u64,
    pub incident: u64,
    /// The incidents that the sink last saw open.
    pub open: BTreeMap<u64, Severity>,
    pub job: u64,
}

/// By the name of the sink.
pub(super) type Bookmarks = BTreeMap<String, TrackedSink>;

pub(super) struct TrackedSink {
    bookmark: Bookmark,
    is_installed: bool,
}

impl SavedState {
    pub(super) fn load_bookmarks(&self) -> anyhow::Result<()> {
        let saved = self.load::<(String, Bookmark)>(Shelf::SinkBookmarks)?;
        let mut bookmarks = self.bookmarks.lock();
        for (sink, bookmark) in saved {
            bookmarks.insert(sink, TrackedSink { bookmark, is_installed: true });
        }
        Ok(())
    }

    pub fn bookmark(&self, sink: &str) -> Option<Bookmark> {
        self.bookmarks.lock().get(sink).map(|tracked| tracked.bookmark.clone())
    }

    pub fn set_bookmark(&self, sink: &str, bookmark: &Bookmark) {
        let mut bookmarks = self.bookmarks.lock();
        bookmarks.insert(sink.into(), TrackedSink { bookmark: bookmark.clone(), is_installed: true });
        self.write(Urgency::Now, |changes| changes.put(Shelf::SinkBookmarks, &sink, &(sink, bookmark)));
    }

    /// Notes which sinks are installed, so that nothing is kept for one that has been removed.
    pub fn keep_bookmarks(&self, is_installed: impl Fn(&str) -> bool) {
        let mut bookmarks = self.bookmarks.lock();
        for (sink, tracked) in bookmarks.iter_mut() {
            tracked.is_installed = is_installed(sink);
        }
    }

    /// The id of the last event that every sink has had.
    pub(crate) fn last_told_event(&self) -> u64 {
        self.min_over_sinks(|bookmark| bookmark.event)
    }

    /// The sequence number of the last job report that every sink has had.
    pub(crate) fn last_told_job(&self) -> u64 {
        self.min_over_sinks(|bookmark| bookmark.job)
    }

    /// Whether every sink has heard that this incident has closed.
    pub(crate) fn is_closing_told(&self, id: u64) -> bool {
        let has_seen_close = |bookmark: &Bookmark| id <= bookmark.incident && !bookmark.open.contains_key(&id);
        let bookmarks = self.bookmarks.lock();
        bookmarks.values().filter(|tracked| tracked.is_installed).all(|tracked| has_seen_close(&tracked.bookmark))
    }

    fn min_over_sinks(&self, number: impl Fn(&Bookmark) -> u64) -> u64 {
        let bookmarks = self.bookmarks.lock();
        let installed = bookmarks.values().filter(|tracked| tracked.is_installed);
        installed.map(|tracked| number(&tracked.bookmark)).min().unwrap_or(u64::MAX)
    }
}
