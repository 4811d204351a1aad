//! Records as JSON under a key, and a set of changes to them.

use serde::Serialize;
use std::collections::BTreeMap;

/// A kind of saved record. These names are in the state file, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum StateTable {
    Events,
    EventCounts,
    Leases,
    KernelCursor,
    Lines,
    LineProgress,
    Incidents,
    LastIncidentId,
    Acknowledgements,
    DiagnosticRuns,
    DiagnosticResults,
    #[strum(serialize = "sink_bookmarks")]
    SinkCursors,
    PluginValues,
    OrphanedPlugins,
    DerivedIds,
    RunningJobs,
    FinishedJobs,
    JobHeadings,
    LastJobSequence,
    Commits,
    /// Records that could not be parsed. They are kept only for a person to inspect.
    Unreadable,
}

/// Changes that wait to be written. Only the last for each key is kept, so however long the disk stalls, they grow no
/// larger than the state itself.
#[derive(Default)]
pub struct Changes(BTreeMap<(StateTable, String), PendingChange>);

struct PendingChange {
    /// `None` removes the record.
    record: Option<String>,
    /// The key is known not to be on disk.
    is_new: bool,
}

impl Changes {
    pub fn put(&mut self, table: StateTable, key: &impl Serialize, record: &impl Serialize) {
        self.add((table, to_json(key)), PendingChange { record: Some(to_json(record)), is_new: false });
    }

    /// As [`Changes::put`], for a key that has never been used. If it is removed before it is saved, that costs nothing.
    pub fn insert(&mut self, table: StateTable, key: &impl Serialize, record: &impl Serialize) {
        self.add((table, to_json(key)), PendingChange { record: Some(to_json(record)), is_new: true });
    }

    pub fn remove(&mut self, table: StateTable, key: &impl Serialize) {
        self.add((table, to_json(key)), PendingChange { record: None, is_new: false });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.iter().filter_map(|(_, _, record)| record).map(str::len).sum()
    }

    /// Adds changes that were made after these.
    pub fn append(&mut self, later: Self) {
        for (key, change) in later.0 {
            self.add(key, change);
        }
    }

    pub(super) fn set_aside(&mut self, table: StateTable, key: String, text: String) {
        self.put(StateTable::Unreadable, &(table.to_string(), &key), &text);
        self.add((table, key), PendingChange { record: None, is_new: false });
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (StateTable, &str, Option<&str>)> {
        self.0.iter().map(|((table, key), change)| (*table, key.as_str(), change.record.as_deref()))
    }

    fn add(&mut self, key: (StateTable, String), mut change: PendingChange) {
        if let Some(earlier) = self.0.remove(&key) {
            change.is_new = earlier.is_new;
        }
        let removes_unsaved_record = change.record.is_none() && change.is_new;
        if !removes_unsaved_record {
            self.0.insert(key, change);
        }
    }
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("saved records are plain data, and their maps have plain keys")
}
