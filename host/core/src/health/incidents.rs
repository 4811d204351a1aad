//! Turns the verdicts of checks into incidents that open, close without flapping, and can be acknowledged.

use super::saved::SavedIncident;
use super::{EventClass, EventDraft, Journal, Occurrence, kind};
use crate::clock::WallClock;
use crate::state::{SavedState, StateTable, Urgency, WriteId};
use crate::{Clock, Moment};
use anyhow::{Context, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

const KEPT_CLOSED: usize = 500;
/// Up to this many closed incidents are kept while some sink has not been told of their closing.
const MAX_HELD_CLOSED: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Warn,
    Fail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub severity: Severity,
    /// A hardware fault, which stays open until it is acknowledged.
    pub lasting: bool,
    /// Although it is lasting, it also closes when the device passes a test that loads it.
    pub until_tested: bool,
    pub reason: String,
    pub action: Option<String>,
}

/// Times are Unix seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub id: u64,
    pub check: String,
    /// `None` for the node as a whole.
    pub device_id: Option<String>,
    #[serde(flatten)]
    pub problem: Problem,
    pub opened: f64,
    /// When its severity last changed.
    pub changed: Option<f64>,
    /// What it was when it opened, if its severity has changed since.
    pub opened_as: Option<Problem>,
    /// When the last run that found it began.
    pub seen: f64,
    /// The newest event that such a run has looked at.
    pub last_event: u64,
    pub closed: Option<f64>,
    pub acknowledged: bool,
}

/// What one run of a check found on one device.
pub struct Observation<'a> {
    pub check: &'a str,
    pub device_id: Option<&'a str>,
    pub began: Moment,
    pub outcome: CheckOutcome,
    /// The newest event that the run has looked at.
    pub last_event: u64,
}

pub enum CheckOutcome {
    Nothing,
    /// The check no longer applies. That ends a warning, but does not show that a failure is over.
    Skipped,
    /// The run could not tell.
    Unknown,
    Problem(Problem),
    /// A problem found by a run that cannot show an improvement. It may raise an incident, and never lowers one.
    AtLeast(Problem),
}

/// A check's name, and a device's id or `None` for the node.
type Subject = (String, Option<String>);

/// How much of one check's findings on one device the operator has acknowledged.
#[derive(Clone, Copy)]
struct AcknowledgedUpTo {
    /// When the last run that found the incident began, in Unix seconds.
    seen: f64,
    last_event: u64,
    made: Moment,
}

pub struct Incidents {
    saved: Arc<SavedState>,
    journal: Arc<Journal>,
    clock: Clock,
    pub clear_after: Mutex<Duration>,
    table: Mutex<IncidentTable>,
}

#[derive(Default)]
struct IncidentTable {
    open: BTreeMap<Subject, OpenIncident>,
    closed: VecDeque<Incident>,
    acknowledged: BTreeMap<Subject, AcknowledgedUpTo>,
    last_id: u64,
}

struct OpenIncident {
    incident: Incident,
    /// Since when every run has found less than the incident says.
    better_since: Option<Moment>,
    /// When a run last found it.
    found: Moment,
    is_saved: bool,
}

impl Incidents {
    pub(super) fn load(
        saved: Arc<SavedState>,
        journal: Arc<Journal>,
        clock: Clock,
        clear_after: Duration,
    ) -> anyhow::Result<Self> {
        let mut table = IncidentTable::default();
        let saved_incidents = saved.load::<SavedIncident>(StateTable::Incidents)?;
        let mut incidents: Vec<Incident> = saved_incidents.into_iter().map(Into::into).collect();
        incidents.sort_by(|a, b| a.closed.unwrap_or_default().total_cmp(&b.closed.unwrap_or_default()));
        let ids = incidents.iter().map(|incident| incident.id);
        table.last_id = ids.chain(saved.load(StateTable::LastIncidentId)?).max().unwrap_or(0);
        for incident in incidents {
            journal.skip_ids_through(incident.last_event);
            if incident.closed.is_some() {
                table.closed.push_back(incident);
            } else {
                let subject = (incident.check.clone(), incident.device_id.clone());
                table.open.insert(
                    subject,
                    OpenIncident { incident, better_since: None, found: Moment::DAWN, is_saved: true },
                );
            }
        }
        for (subject, seen, last_event) in saved.load::<(Subject, f64, u64)>(StateTable::Acknowledgements)? {
            table.acknowledged.insert(subject, AcknowledgedUpTo { seen, last_event, made: Moment::DAWN });
        }
        Ok(Self { saved, journal, clock, clear_after: Mutex::new(clear_after), table: Mutex::new(table) })
    }

    /// Oldest first.
    pub fn open(&self) -> Vec<Incident> {
        let mut open: Vec<_> = self.table.lock().open.values().map(|open| open.incident.clone()).collect();
        open.sort_by_key(|incident| incident.id);
        open
    }

    /// In the order that they closed.
    pub fn closed(&self) -> Vec<Incident> {
        self.table.lock().closed.iter().cloned().collect()
    }

    /// The time up to which an operator has seen what this check found, if they ever acknowledged it.
    pub fn acknowledged(&self, check: &str, device_id: Option<&str>) -> Option<f64> {
        self.table.lock().acknowledged.get(&subject(check, device_id)).map(|acknowledgement| acknowledgement.seen)
    }

    /// The id of the last event that this check's acknowledged incidents cover, or 0.
    pub fn acknowledged_event(&self, check: &str, device_id: Option<&str>) -> u64 {
        let table = self.table.lock();
        table.acknowledged.get(&subject(check, device_id)).map_or(0, |acknowledgement| acknowledgement.last_event)
    }

    pub fn observe(&self, Observation { check, device_id, began, outcome, last_event }: Observation) {
        let subject = subject(check, device_id);
        let mut guard = self.table.lock();
        let table = &mut *guard;
        // A run that began before an acknowledgement is ignored, since it would reopen what was just acknowledged.
        if table.acknowledged.get(&subject).is_some_and(|acknowledgement| began < acknowledgement.made) {
            return;
        }
        let now = WallClock::now().unix_seconds(began);
        if let CheckOutcome::Problem(problem) | CheckOutcome::AtLeast(problem) = &outcome {
            if !table.open.contains_key(&subject) {
                table.open_new(&subject, problem, now);
            }
            if let Some(open) = table.open.get_mut(&subject) {
                open.found = began;
                open.incident.seen = now;
                open.incident.last_event = open.incident.last_event.max(last_event);
            }
        }
        let Some(open) = table.open.get_mut(&subject) else { return };
        let before = open.incident.problem.clone();
        if !open.update(outcome, began, *self.clear_after.lock()) {
            self.close(table, &subject, false);
            return;
        }
        if open.incident.problem.severity != before.severity {
            self.note_new_severity(&mut open.incident, before);
        }
        if !open.is_saved {
            open.is_saved = true;
            self.saved.write(Urgency::Now, |changes| {
                changes.put(StateTable::LastIncidentId, &(), &table.last_id);
                changes.put(StateTable::Incidents, &open.incident.id, &SavedIncident::from(open.incident.clone()));
            });
        }
    }

    /// Closes the warnings that nothing checks any more. A failure or a hardware fault needs evidence, and so stays.
    pub fn abandon(&self, is_unchecked: impl Fn(&Incident) -> bool) {
        self.close_all(|OpenIncident { incident, .. }| {
            incident.problem.severity == Severity::Warn && !incident.problem.lasting && is_unchecked(incident)
        });
    }

    /// Closes the incidents that wait for a test, now that the device has passed one that began after they were found.
    pub fn note_passed_test(&self, device_id: &str, began: Moment) {
        self.close_all(|OpenIncident { incident, found, .. }| {
            incident.problem.until_tested && incident.device_id.as_deref() == Some(device_id) && *found < began
        });
    }

    /// Closes an incident, and waits until that is on disk.
    pub fn acknowledge(&self, id: u64) -> anyhow::Result<Incident> {
        let mut table = self.table.lock();
        ensure!(table.closed.iter().all(|incident| incident.id != id), "incident {id} is already closed");
        let subject = table.open.iter().find(|(_, open)| open.incident.id == id).map(|(subject, _)| subject.clone());
        let subject = subject.with_context(|| format!("there is no open incident {id}"))?;
        let (incident, write_id) = self.close(&mut table, &subject, true);
        drop(table);
        self.saved.wait(write_id).with_context(|| format!("incident {id} is closed, but that is not saved yet"))?;
        Ok(incident)
    }

    pub(super) fn release_delivered(&self) {
        self.forget_old(&mut self.table.lock());
    }

    fn note_new_severity(&self, incident: &mut Incident, before: Problem) {
        let Problem { severity, reason, .. } = &incident.problem;
        let change = format!("incident {} went from {} to {severity}", incident.id, before.severity);
        tracing::warn!("{change}: {reason:?}");
        let what = Occurrence::new(kind::INCIDENT_CHANGED, EventClass::Notice, format!("{change}: {reason}"));
        let entry = EventDraft::new(self.clock.now(), incident.device_id.clone(), &incident.check, what);
        incident.changed = Some(entry.time);
        incident.opened_as.get_or_insert(before);
        self.journal.record(entry);
    }

    fn close_all(&self, is_over: impl Fn(&OpenIncident) -> bool) {
        let table = &mut *self.table.lock();
        let over = table.open.iter().filter(|(_, open)| is_over(open));
        for subject in over.map(|(subject, _)| subject.clone()).collect::<Vec<_>>() {
            self.close(table, &subject, false);
        }
    }

    fn close(&self, table: &mut IncidentTable, subject: &Subject, acknowledged: bool) -> (Incident, WriteId) {
        let now = self.clock.now();
        let closed = Some(WallClock::now().unix_seconds(now));
        let incident = Incident { closed, acknowledged, ..table.open[subject].incident.clone() };
        let write_id = self.saved.write(Urgency::Now, |changes| {
            changes.put(StateTable::Incidents, &incident.id, &SavedIncident::from(incident.clone()));
            if acknowledged {
                let earlier_event = table.acknowledged.get(subject).map_or(0, |earlier| earlier.last_event);
                let last_event = incident.last_event.max(earlier_event);
                let acknowledgement = AcknowledgedUpTo { seen: incident.seen, last_event, made: now };
                table.acknowledged.insert(subject.clone(), acknowledgement);
                changes.put(StateTable::Acknowledgements, subject, &(subject, incident.seen, last_event));
            }
        });
        table.open.remove(subject);
        table.closed.push_back(incident.clone());
        self.forget_old(table);
        tracing::info!("incident {} is {}", incident.id, if acknowledged { "acknowledged" } else { "over" });
        (incident, write_id)
    }

    fn forget_old(&self, table: &mut IncidentTable) {
        while table.closed.len() > KEPT_CLOSED {
            let id = table.closed[0].id;
            if !self.saved.is_close_sent_to_all(id) {
                if table.closed.len() <= MAX_HELD_CLOSED {
                    return;
                }
                tracing::warn!("a sink is so far behind that it will not hear of the end of incident {id}");
            }
            table.closed.pop_front();
            self.saved.write(Urgency::Soon, |changes| changes.remove(StateTable::Incidents, &id));
        }
    }
}

fn subject(check: &str, device_id: Option<&str>) -> Subject {
    (check.into(), device_id.map(Into::into))
}

impl IncidentTable {
    fn open_new(&mut self, subject: &Subject, problem: &Problem, now: f64) {
        self.last_id += 1;
        let (check, device_id) = subject.clone();
        let place = device_id.as_deref().unwrap_or("the node");
        tracing::warn!("incident {}: {check} on {place}: {}: {:?}", self.last_id, problem.severity, problem.reason);
        let incident = Incident {
            id: self.last_id,
            check,
            device_id,
            problem: problem.clone(),
            opened: now,
            changed: None,
            opened_as: None,
            seen: now,
            last_event: 0,
            closed: None,
            acknowledged: false,
        };
        self.open.insert(
            subject.clone(),
            OpenIncident { incident, better_since: None, found: Moment::DAWN, is_saved: false },
        );
    }
}

impl OpenIncident {
    /// A worse problem replaces the incident's at once. A lesser one, or none, counts only when every run for
    /// `clear_after` has agreed. Returns whether the incident stays open.
    fn update(&mut self, outcome: CheckOutcome, at: Moment, clear_after: Duration) -> bool {
        let held = &self.incident.problem;
        // A hardware fault may be reported only once, so it is never put off.
        let counts_at_once = |found: &Problem| match (held.lasting, found.lasting) {
            (false, true) => true,
            (true, false) => found.severity > held.severity,
            _ => found.severity >= held.severity,
        };
        let found = match outcome {
            CheckOutcome::Problem(found) | CheckOutcome::AtLeast(found) if counts_at_once(&found) => {
                self.replace(found);
                return true;
            }
            CheckOutcome::Skipped if held.severity == Severity::Warn => None,
            CheckOutcome::Skipped | CheckOutcome::Unknown | CheckOutcome::AtLeast(_) => {
                self.better_since = None;
                return true;
            }
            CheckOutcome::Problem(found) => Some(found),
            CheckOutcome::Nothing => None,
        };
        if held.lasting {
            return true;
        }
        let better_since = *self.better_since.get_or_insert(at);
        if at.since(better_since) < clear_after {
            return true;
        }
        let Some(found) = found else { return false };
        self.replace(found);
        true
    }

    fn replace(&mut self, mut found: Problem) {
        let held = &self.incident.problem;
        // A hardware fault must not close by itself because a worse, transient one has taken its place.
        if held.lasting && !found.lasting {
            found.lasting = true;
            found.until_tested = held.until_tested;
        }
        self.is_saved &= found == *held;
        self.incident.problem = found;
        self.better_since = None;
    }
}

#[cfg(test)]
mod tests;
