//! Runs that somebody asked for, kept in the state file and not in memory.

use super::{Request, TestResult, Verdict};
use crate::Plugins;
use accelmon_core::state::{SavedState, Shelf};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

const MAX_RUNS: u64 = 100;
/// Past this, the results that passed are the first to go.
const MAX_RESULTS: usize = 1024;

/// Runs that end together must not take the same id.
static SAVING: Mutex<()> = Mutex::new(());

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunHeading {
    pub id: u64,
    /// In Unix seconds.
    pub started: f64,
    pub seconds: f64,
    pub request: Request,
    /// `false` if it was stopped. Its verdict is then no better than `error`.
    pub finished: bool,
    pub verdict: Verdict,
    /// Results beyond those that are kept.
    pub left_out: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedRun {
    #[serde(flatten)]
    pub heading: RunHeading,
    pub results: Vec<TestResult>,
}

impl SavedRun {
    pub(super) fn new(
        request: Request,
        started: f64,
        seconds: f64,
        finished: bool,
        mut results: Vec<TestResult>,
    ) -> Self {
        let cut_off = (!finished).then_some(Verdict::Error);
        let verdict = Verdict::overall(results.iter().map(|result| result.verdict).chain(cut_off));
        results.sort_by_key(|result| result.verdict.rank());
        let left_out = results.drain(MAX_RESULTS.min(results.len())..).count();
        results.sort_by(TestResult::by_test_and_device);
        Self { heading: RunHeading { id: 0, started, seconds, request, finished, verdict, left_out }, results }
    }

    /// Gives it the next id, and forgets the oldest run if there are too many.
    pub(super) fn save(mut self, saved: &SavedState) -> anyhow::Result<()> {
        let _turn = SAVING.lock();
        let id = headings(saved)?.last().map_or(1, |last| last.id + 1);
        self.heading.id = id;
        saved.shelve(|shelves| {
            shelves.put(Shelf::DiagnosticRuns, &id, Some(&self.heading))?;
            shelves.put(Shelf::DiagnosticResults, &id, Some(&self.results))?;
            let forget = |shelf| shelves.put(shelf, &id.saturating_sub(MAX_RUNS), None::<&()>);
            forget(Shelf::DiagnosticRuns).and(forget(Shelf::DiagnosticResults))
        })
    }
}

impl Plugins {
    /// Oldest first. It waits for the disk.
    pub fn saved_runs(&self) -> anyhow::Result<Vec<RunHeading>> {
        headings(&self.shared.saved)
    }

    pub fn saved_run(&self, id: u64) -> anyhow::Result<Option<SavedRun>> {
        let saved = &self.shared.saved;
        let heading = saved.shelved_under(Shelf::DiagnosticRuns, &id)?;
        let results = saved.shelved_under(Shelf::DiagnosticResults, &id)?;
        Ok(heading.zip(results).map(|(heading, results)| SavedRun { heading, results }))
    }
}

fn headings(saved: &SavedState) -> anyhow::Result<Vec<RunHeading>> {
    let mut headings: Vec<RunHeading> = saved.shelved(Shelf::DiagnosticRuns)?;
    headings.sort_by_key(|heading| heading.id);
    Ok(headings)
}
