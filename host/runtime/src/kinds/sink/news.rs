//! The events, incident changes and job reports that a sink has not had yet.

use crate::bindings::delivery::{IncidentChange, JobReport, News};
use crate::interfaces::types::DeviceIndexes;
use crate::interfaces::{events, incidents};
use crate::plugins::Shared;
use accelmon_core::health::Severity;
use accelmon_core::state::Shelf;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// More wait for the next batch.
const MAX_JOBS: usize = 16;

/// What a sink has been told. It is saved once the batch is on disk or delivered, so a crash may repeat news but never
/// loses it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    event: u64,
    incident: u64,
    /// The incidents that it holds to be open.
    open: BTreeMap<u64, Severity>,
    job: u64,
    #[serde(skip)]
    is_unsaved: bool,
}

impl Bookmark {
    /// A new sink hears of the incidents that are open, and otherwise nothing of the past.
    pub fn load(shared: &Shared, sink: &str) -> anyhow::Result<Self> {
        let saved =
            shared.saved.shelved::<(String, Self)>(Shelf::SinkBookmarks)?.into_iter().find(|(name, _)| name == sink);
        if let Some((_, bookmark)) = saved {
            return Ok(bookmark);
        }
        let event = shared.health.events.find(|_| true).last().map_or(0, |event| event.id);
        let incident = shared.health.incidents.closed().iter().map(|incident| incident.id).max().unwrap_or(0);
        let mut new =
            Self { event, incident, open: BTreeMap::new(), job: shared.jobs.last_finished()?, is_unsaved: true };
        new.save(shared, sink);
        Ok(new)
    }

    pub fn save(&mut self, shared: &Shared, sink: &str) {
        if !std::mem::take(&mut self.is_unsaved) {
            return;
        }
        let saved = shared.saved.shelve(|shelves| shelves.put(Shelf::SinkBookmarks, &sink, Some(&(sink, &*self))));
        saved.unwrap_or_else(|error| tracing::error!("cannot save what sink {sink} has been told: {error:#}"));
    }

    /// The news, and the bookmark after it.
    pub fn read_on(&self, shared: &Shared) -> anyhow::Result<(News, Self)> {
        let (indexes, mut next) = (DeviceIndexes::new(&shared.node), self.clone());
        let events = shared.health.events.find(|event| event.id > self.event);
        next.event = events.last().map_or(self.event, |event| event.id);

        // One that closes between the two looks is in both lists, and then counts as closed.
        let (open, closed) = (shared.health.incidents.open(), shared.health.incidents.closed());
        let all: BTreeMap<_, _> = open.into_iter().chain(closed).map(|incident| (incident.id, incident)).collect();
        next.open.clear();
        let mut changes = Vec::new();
        for (id, incident) in all {
            let (severity, closed, mut told) =
                (incident.trouble.severity, incident.closed, self.open.get(&id).copied());
            let is_untold = told.is_none() && (closed.is_none() || id > self.incident);
            let mut change = |closed, told: Option<Severity>| {
                let (incident, previous_severity) =
                    (incidents::describe(incident.clone(), &indexes), told.map(|told| told.to_string()));
                changes.push(IncidentChange { incident, closed, previous_severity });
            };
            if is_untold || closed.is_none() && told != Some(severity) {
                change(None, told.replace(severity));
            }
            if closed.is_some() && told.is_some() {
                change(closed, told);
            }
            next.open.extend(closed.is_none().then_some((id, severity)));
            next.incident = next.incident.max(id);
        }

        let mut jobs = Vec::new();
        for (sequence, report) in shared.jobs.finished_after(self.job, MAX_JOBS)? {
            next.job = sequence;
            let ended = report.heading.started + report.heading.seconds;
            jobs.push(JobReport { json: serde_json::to_string(&report)?, id: report.heading.id, ended });
        }
        next.is_unsaved |= next != *self;
        let events = events.iter().map(|event| events::describe(event, &indexes)).collect();
        Ok((News { events, incidents: changes, jobs }, next))
    }
}
