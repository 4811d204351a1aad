//! The events, incident changes and job reports that a sink has not had yet.

use crate::bindings::delivery::{IncidentChange, JobReport, News};
use crate::interfaces::{events, incidents};
use crate::services::Services;
use accelmon_core::device_ids::DeviceIndexes;
use accelmon_core::health::Severity;
use accelmon_core::state;
use std::collections::BTreeMap;

/// More go in a further batch.
const MAX_JOBS: usize = 16;
const MAX_EVENTS: usize = 2000;

/// What a sink has been told. It is saved once the batch is on disk or delivered, so a crash may repeat news but never
/// loses it.
#[derive(Clone, Debug)]
pub struct NewsCursor {
    delivered: state::SinkCursor,
    is_unsaved: bool,
}

/// Whether more news may be waiting behind this batch.
pub fn is_full(news: &News) -> bool {
    news.events.len() == MAX_EVENTS || news.jobs.len() == MAX_JOBS
}

impl NewsCursor {
    /// A new sink hears of the incidents that are open, and otherwise nothing of the past.
    pub fn load(services: &Services, sink: &str) -> Self {
        let delivered = services.saved.sink_cursor(sink).unwrap_or_else(|| state::SinkCursor {
            event: services.health.events.last_id(),
            incident: services.health.incidents.closed().iter().map(|incident| incident.id).max().unwrap_or(0),
            open: BTreeMap::new(),
            job: services.jobs.last_finished(),
        });
        let mut cursor = Self { delivered, is_unsaved: true };
        cursor.save(services, sink);
        cursor
    }

    pub fn before_all() -> Self {
        Self {
            delivered: state::SinkCursor { event: 0, incident: 0, open: BTreeMap::new(), job: 0 },
            is_unsaved: false,
        }
    }

    pub fn save(&mut self, services: &Services, sink: &str) {
        if self.is_unsaved {
            self.is_unsaved = false;
            services.saved.set_sink_cursor(sink, &self.delivered);
            services.release_delivered();
        }
    }

    /// The next batch of news, and the cursor after it.
    pub fn next_batch(&self, services: &Services) -> anyhow::Result<(News, Self)> {
        let indexes = DeviceIndexes::new(&services.node);
        let mut next = self.delivered.clone();

        // Events and reports that have been dropped are passed over, or the sink would seem to be behind for ever.
        let last_event = services.health.events.last_id();
        let events = services.health.events.after(self.delivered.event, MAX_EVENTS);
        next.event = events.last().map_or(last_event, |event| event.id);

        let last_job = services.jobs.last_finished();
        let reports = services.jobs.finished_after(self.delivered.job, MAX_JOBS);
        next.job = reports.last().map_or(last_job, |&(sequence, _)| sequence);
        let mut jobs = Vec::new();
        for (_, report) in reports {
            let ended = report.heading.started + report.heading.seconds;
            jobs.push(JobReport { json: serde_json::to_string(&report)?, id: report.heading.id, ended });
        }

        let incidents = self.incident_changes(services, &indexes, &mut next);
        let events = events.iter().map(|event| events::describe(event, &indexes)).collect();
        let is_unsaved = self.is_unsaved || next != self.delivered;
        Ok((News { events, incidents, jobs }, Self { delivered: next, is_unsaved }))
    }

    fn incident_changes(
        &self,
        services: &Services,
        indexes: &DeviceIndexes,
        next: &mut state::SinkCursor,
    ) -> Vec<IncidentChange> {
        // An incident that closes between these two calls is in both lists, and then counts as closed.
        let open = services.health.incidents.open();
        let closed = services.health.incidents.closed();
        let all: BTreeMap<_, _> = open.into_iter().chain(closed).map(|incident| (incident.id, incident)).collect();
        next.open.clear();
        let mut changes = Vec::new();
        for (id, incident) in all {
            let severity = incident.problem.severity;
            let mut tell = |closed, previous: Option<Severity>| {
                let incident = incidents::describe(incident.clone(), indexes);
                let previous_severity = previous.map(|previous| previous.to_string());
                changes.push(IncidentChange { incident, closed, previous_severity });
            };
            let delivered = self.delivered.open.get(&id).copied();
            match (incident.closed, delivered) {
                (None, _) if delivered != Some(severity) => tell(None, delivered),
                (Some(closed), Some(_)) => tell(Some(closed), delivered),
                // It has opened and closed since the last batch.
                (Some(closed), None) if id > self.delivered.incident => {
                    tell(None, None);
                    tell(Some(closed), Some(severity));
                }
                _ => {}
            }
            if incident.closed.is_none() {
                next.open.insert(id, severity);
            }
            next.incident = next.incident.max(id);
        }
        changes
    }
}
