//! The last runs. Their headings are in memory, and their results in the state file.

use super::messages::{FinishedRun, RunHeading};
use super::saved::{SavedResult, SavedRunHeading};
use accelmon_core::health::TestResult;
use accelmon_core::state::{SavedState, StateTable, Urgency, WriteId};
use parking_lot::Mutex;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

const MAX_RUNS: u64 = 100;
/// Of a run with more results, the gravest are kept.
const MAX_RESULTS: usize = 1024;

pub struct RunHistory {
    saved: Arc<SavedState>,
    headings: Mutex<BTreeMap<u64, RunHeading>>,
}

impl RunHistory {
    pub(crate) fn load(saved: Arc<SavedState>) -> anyhow::Result<Self> {
        let headings = saved.load::<SavedRunHeading>(StateTable::DiagnosticRuns)?.into_iter().map(RunHeading::from);
        let headings = Mutex::new(headings.map(|heading| (heading.id, heading)).collect());
        Ok(Self { saved, headings })
    }

    /// Oldest first.
    pub fn list(&self) -> Vec<RunHeading> {
        self.headings.lock().values().cloned().collect()
    }

    /// It waits for the disk.
    pub fn get(&self, id: u64) -> anyhow::Result<Option<FinishedRun>> {
        let heading = self.headings.lock().get(&id).cloned();
        let Some(heading) = heading else { return Ok(None) };
        let results = self.saved.get::<Vec<SavedResult>>(StateTable::DiagnosticResults, &id)?;
        Ok(results.map(|results| FinishedRun { heading, results: results.into_iter().map(Into::into).collect() }))
    }

    /// Gives the run the next id, and forgets the oldest if there are too many.
    pub(super) fn add(&self, FinishedRun { mut heading, mut results }: FinishedRun) -> WriteId {
        heading.left_out = results.len().saturating_sub(MAX_RESULTS);
        results.sort_by_key(|result| Reverse(result.verdict));
        results.truncate(MAX_RESULTS);
        results.sort_by(TestResult::by_test_and_device);

        let mut headings = self.headings.lock();
        let id = headings.keys().next_back().map_or(1, |last| last + 1);
        let forgotten = id.saturating_sub(MAX_RUNS);
        heading.id = id;
        headings.insert(id, heading.clone());
        headings.remove(&forgotten);
        self.saved.write(Urgency::Now, |changes| {
            changes.put(StateTable::DiagnosticRuns, &id, &SavedRunHeading::from(heading));
            changes.put(
                StateTable::DiagnosticResults,
                &id,
                &Vec::from_iter(results.into_iter().map(SavedResult::from)),
            );
            changes.remove(StateTable::DiagnosticRuns, &forgotten);
            changes.remove(StateTable::DiagnosticResults, &forgotten);
        })
    }
}
