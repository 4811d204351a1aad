//! How far each pushing sink has got. Events, incidents and job reports are kept until every sink has received them.

use super::{SavedState, StateTable, Urgency};
use crate::health::Severity;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The last event, incident and job report that a sink has received.
///
/// It is saved as it is, so renaming a field changes the saved format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SinkCursor {
    pub event: u64,
    pub incident: u64,
    /// The incidents that the sink last saw open.
    pub open: BTreeMap<u64, Severity>,
    pub job: u64,
}

/// By the name of the sink.
pub(super) type SinkCursors = BTreeMap<String, TrackedSink>;

pub(super) struct TrackedSink {
    sink_cursor: SinkCursor,
    is_installed: bool,
}

impl SavedState {
    pub(super) fn load_sink_cursors(&self) -> anyhow::Result<()> {
        let saved = self.load::<(String, SinkCursor)>(StateTable::SinkCursors)?;
        let mut sink_cursors = self.sink_cursors.lock();
        for (sink, sink_cursor) in saved {
            sink_cursors.insert(sink, TrackedSink { sink_cursor, is_installed: true });
        }
        Ok(())
    }

    pub fn sink_cursor(&self, sink: &str) -> Option<SinkCursor> {
        self.sink_cursors.lock().get(sink).map(|tracked| tracked.sink_cursor.clone())
    }

    pub fn set_sink_cursor(&self, sink: &str, sink_cursor: &SinkCursor) {
        let mut sink_cursors = self.sink_cursors.lock();
        sink_cursors.insert(sink.into(), TrackedSink { sink_cursor: sink_cursor.clone(), is_installed: true });
        self.write(Urgency::Now, |changes| changes.put(StateTable::SinkCursors, &sink, &(sink, sink_cursor)));
    }

    /// Notes which sinks are installed, so that nothing is kept for one that has been removed.
    pub fn set_installed_sinks(&self, is_installed: impl Fn(&str) -> bool) {
        let mut sink_cursors = self.sink_cursors.lock();
        for (sink, tracked) in sink_cursors.iter_mut() {
            tracked.is_installed = is_installed(sink);
        }
    }

    /// The id of the last event that every sink has had.
    pub(crate) fn last_event_sent_to_all(&self) -> u64 {
        self.min_over_sinks(|sink_cursor| sink_cursor.event)
    }

    /// The sequence number of the last job report that every sink has had.
    pub(crate) fn last_job_sent_to_all(&self) -> u64 {
        self.min_over_sinks(|sink_cursor| sink_cursor.job)
    }

    /// Whether every sink has heard that this incident has closed.
    pub(crate) fn is_close_sent_to_all(&self, id: u64) -> bool {
        let has_seen_close =
            |sink_cursor: &SinkCursor| id <= sink_cursor.incident && !sink_cursor.open.contains_key(&id);
        let sink_cursors = self.sink_cursors.lock();
        sink_cursors.values().filter(|tracked| tracked.is_installed).all(|tracked| has_seen_close(&tracked.sink_cursor))
    }

    fn min_over_sinks(&self, number: impl Fn(&SinkCursor) -> u64) -> u64 {
        let sink_cursors = self.sink_cursors.lock();
        let installed = sink_cursors.values().filter(|tracked| tracked.is_installed);
        installed.map(|tracked| number(&tracked.sink_cursor)).min().unwrap_or(u64::MAX)
    }
}
