//! The jobs that have ended. Their headings are in memory, and their reports in the state file.

use super::job::Job;
use super::report::Heading;
use super::saved::{SavedHeading, SavedJob};
use crate::DeviceIndex;
use crate::state::{Changes, SavedState, StateTable};
use std::collections::BTreeMap;

/// So many reports wait in memory for a sink that has not had them.
const MAX_UNDELIVERED: usize = 4096;

#[derive(Default)]
pub(super) struct FinishedJobs {
    /// By sequence number, which is the order of their ends.
    entries: BTreeMap<u64, FinishedJob>,
    /// The reports that some sink has not had yet.
    undelivered: BTreeMap<u64, Job>,
    pub last_sequence: u64,
}

pub(super) struct FinishedJob {
    pub heading: Heading,
    pub is_trusted: bool,
    /// It is no longer shown, and is only kept until every sink has had its report.
    is_removed: bool,
}

impl FinishedJobs {
    pub fn load(saved: &SavedState) -> anyhow::Result<Self> {
        let mut jobs = Self::default();
        for heading in saved.load::<SavedHeading>(StateTable::JobHeadings)? {
            let sequence = heading.sequence;
            jobs.entries.insert(sequence, heading.into());
            // A damaged report must not keep the others from their sinks.
            if sequence > saved.last_job_sent_to_all()
                && let Ok(Some(job)) = saved.get::<SavedJob>(StateTable::FinishedJobs, &sequence)
            {
                jobs.undelivered.insert(sequence, job.into());
            }
        }
        jobs.last_sequence =
            jobs.entries.keys().copied().chain(saved.load(StateTable::LastJobSequence)?).max().unwrap_or(0);
        Ok(jobs)
    }

    /// With their sequence numbers, in the order of their ends.
    pub fn shown(&self) -> impl DoubleEndedIterator<Item = (u64, &FinishedJob)> {
        self.entries.iter().filter(|(_, entry)| !entry.is_removed).map(|(&sequence, entry)| (sequence, entry))
    }

    pub fn latest(&self, id: &str) -> Option<&FinishedJob> {
        self.shown().map(|(_, entry)| entry).rfind(|entry| entry.heading.id == id)
    }

    pub fn undelivered_after(&self, sequence: u64) -> impl Iterator<Item = (u64, &Job)> {
        self.undelivered.range(sequence.saturating_add(1)..).map(|(&sequence, job)| (sequence, job))
    }

    pub fn add(&mut self, job: Job, changes: &mut Changes) {
        self.last_sequence += 1;
        let sequence = self.last_sequence;
        let entry = FinishedJob { heading: job.heading(), is_trusted: job.is_trusted(), is_removed: false };
        changes.put(StateTable::LastJobSequence, &(), &sequence);
        changes.insert(StateTable::JobHeadings, &sequence, &entry.to_saved(sequence));
        changes.insert(StateTable::FinishedJobs, &sequence, &SavedJob::from(job.clone()));
        self.entries.insert(sequence, entry);
        self.undelivered.insert(sequence, job);
        if self.undelivered.len() > MAX_UNDELIVERED
            && let Some((_, oldest)) = self.undelivered.pop_first()
        {
            tracing::warn!("a sink is {MAX_UNDELIVERED} job reports behind, and will not get that of {:?}", oldest.id);
        }
    }

    /// Of the jobs that `is_meant` accepts, removes all but the last `keep`. Returns how many it removed.
    pub fn remove(&mut self, is_meant: impl Fn(&Heading) -> bool, keep: usize, changes: &mut Changes) -> usize {
        let meant = self.entries.iter_mut().rev().filter(|(_, entry)| !entry.is_removed && is_meant(&entry.heading));
        let mut removed = 0;
        for (sequence, entry) in meant.skip(keep) {
            entry.is_removed = true;
            changes.put(StateTable::JobHeadings, sequence, &entry.to_saved(*sequence));
            removed += 1;
        }
        removed
    }

    /// Every sink has had the reports up to `delivered`.
    pub fn release_delivered(&mut self, delivered: u64, changes: &mut Changes) {
        self.undelivered.retain(|&sequence, _| sequence > delivered);
        let is_unneeded =
            |sequence: &u64, entry: &mut FinishedJob| entry.is_removed && !self.undelivered.contains_key(sequence);
        for (sequence, _) in self.entries.extract_if(.., is_unneeded) {
            changes.remove(StateTable::JobHeadings, &sequence);
            changes.remove(StateTable::FinishedJobs, &sequence);
        }
    }
}

impl FinishedJob {
    fn to_saved(&self, sequence: u64) -> SavedHeading {
        let Heading { id, run, owner, running: _, started, seconds, device_indexes } = self.heading.clone();
        let device_indexes = device_indexes.into_iter().map(|index| index.0).collect();
        let Self { is_trusted, is_removed, .. } = *self;
        SavedHeading { sequence, id, run, owner, started, seconds, device_indexes, is_trusted, is_removed }
    }
}

impl From<SavedHeading> for FinishedJob {
    fn from(saved: SavedHeading) -> Self {
        let SavedHeading { sequence: _, id, run, owner, started, seconds, device_indexes, is_trusted, is_removed } =
            saved;
        let device_indexes = device_indexes.into_iter().map(DeviceIndex).collect();
        let heading = Heading { id, run, owner, running: false, started, seconds, device_indexes };
        Self { heading, is_trusted, is_removed }
    }
}
