//! The saved forms of events, lines and incidents. Released state files hold them, so a field here is never renamed or
//! removed, and a new one has a default.

use super::{Event, EventClass, EventCount, Incident, Line, LineSubject, Occurrence, Problem, Severity};
use crate::clock::WallClock;
use crate::{Moment, PciAddress};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(super) struct SavedEvent {
    id: u64,
    time: f64,
    device_id: Option<String>,
    source: String,
    kind: String,
    code: Option<u32>,
    class: EventClass,
    message: String,
    action: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedCountKey {
    device_id: Option<String>,
    kind: String,
    code: Option<u32>,
    class: EventClass,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedLine {
    id: u64,
    time: f64,
    source: String,
    text: String,
    address: Option<String>,
    device_ids: Vec<String>,
    has_unlisted: bool,
    before_installation: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedIncident {
    id: u64,
    check: String,
    device_id: Option<String>,
    #[serde(flatten)]
    problem: SavedProblem,
    opened: f64,
    changed: Option<f64>,
    opened_as: Option<SavedProblem>,
    seen: f64,
    #[serde(default)]
    last_event: u64,
    closed: Option<f64>,
    acknowledged: bool,
}

#[derive(Serialize, Deserialize)]
struct SavedProblem {
    severity: Severity,
    lasting: bool,
    #[serde(default)]
    until_tested: bool,
    reason: String,
    action: Option<String>,
}

/// The result is never in the future, although the wall clock may have been set back since the time was saved.
fn moment_of(time: f64) -> Moment {
    WallClock::now().at_unix_seconds(time).min(Moment::now())
}

impl From<Event> for SavedEvent {
    fn from(Event { id, time, at: _, device_id, source, what }: Event) -> Self {
        let Occurrence { kind, code, class, message, action } = what;
        Self { id, time, device_id, source, kind, code, class, message, action }
    }
}

impl From<SavedEvent> for Event {
    fn from(SavedEvent { id, time, device_id, source, kind, code, class, message, action }: SavedEvent) -> Self {
        let what = Occurrence { kind, code, class, message, action };
        Self { id, time, at: moment_of(time), device_id, source, what }
    }
}

impl From<EventCount> for SavedCountKey {
    fn from(EventCount { device_id, kind, code, class }: EventCount) -> Self {
        Self { device_id, kind, code, class }
    }
}

impl From<SavedCountKey> for EventCount {
    fn from(SavedCountKey { device_id, kind, code, class }: SavedCountKey) -> Self {
        Self { device_id, kind, code, class }
    }
}

impl From<Line> for SavedLine {
    fn from(Line { id, time, at: _, source, text, place, before_installation }: Line) -> Self {
        let LineSubject { address, device_ids, has_unlisted } = place;
        let address = address.as_ref().map(PciAddress::to_string);
        Self { id, time, source, text, address, device_ids, has_unlisted, before_installation }
    }
}

impl From<SavedLine> for Line {
    fn from(saved: SavedLine) -> Self {
        let SavedLine { id, time, source, text, address, device_ids, has_unlisted, before_installation } = saved;
        let place = LineSubject { address: address.and_then(|address| address.parse().ok()), device_ids, has_unlisted };
        Self { id, time, at: moment_of(time), source, text, place, before_installation }
    }
}

impl From<Incident> for SavedIncident {
    fn from(incident: Incident) -> Self {
        Self {
            id: incident.id,
            check: incident.check,
            device_id: incident.device_id,
            problem: incident.problem.into(),
            opened: incident.opened,
            changed: incident.changed,
            opened_as: incident.opened_as.map(Into::into),
            seen: incident.seen,
            last_event: incident.last_event,
            closed: incident.closed,
            acknowledged: incident.acknowledged,
        }
    }
}

impl From<SavedIncident> for Incident {
    fn from(saved: SavedIncident) -> Self {
        Self {
            id: saved.id,
            check: saved.check,
            device_id: saved.device_id,
            problem: saved.problem.into(),
            opened: saved.opened,
            changed: saved.changed,
            opened_as: saved.opened_as.map(Into::into),
            seen: saved.seen,
            last_event: saved.last_event,
            closed: saved.closed,
            acknowledged: saved.acknowledged,
        }
    }
}

impl From<Problem> for SavedProblem {
    fn from(Problem { severity, lasting, until_tested, reason, action }: Problem) -> Self {
        Self { severity, lasting, until_tested, reason, action }
    }
}

impl From<SavedProblem> for Problem {
    fn from(SavedProblem { severity, lasting, until_tested, reason, action }: SavedProblem) -> Self {
        Self { severity, lasting, until_tested, reason, action }
    }
}
