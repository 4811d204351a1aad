//! Turns the verdicts of checks into incidents that open, close without flapping, and can be acknowledged.

use crate::Moment;
use crate::clock::WallClock;
use crate::state::{SavedState, Shelf};
use anyhow::{Context, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

const KEPT_CLOSED: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Warn,
    Fail,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub severity: Severity,
    /// A hardware fault, which stays open until it is acknowledged.
    pub lasting: bool,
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
    pub trouble: Trouble,
    pub opened: f64,
    /// When the last run that found it began.
    pub seen: f64,
    pub closed: Option<f64>,
    pub acknowledged: bool,
}

/// What one run of a check found on one device. A run that could not tell is not observed at all.
pub struct Observation<'a> {
    pub check: &'a str,
    pub device_id: Option<&'a str>,
    pub began: Moment,
    pub trouble: Option<Trouble>,
}

type Subject = (String, Option<String>);

pub struct Incidents {
    saved: Arc<SavedState>,
    pub clear_after: Mutex<Duration>,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    open: BTreeMap<Subject, Open>,
    closed: VecDeque<Incident>,
    /// Up to what time each subject's findings have been acknowledged, and when that was done.
    acknowledged: BTreeMap<Subject, (f64, Moment)>,
    last_id: u64,
}

struct Open {
    incident: Incident,
    /// Since when every run has found less than the incident says.
    better_since: Option<Moment>,
    is_saved: bool,
}

impl Incidents {
    pub(super) fn load(saved: Arc<SavedState>, clear_after: Duration) -> anyhow::Result<Self> {
        let mut ledger = Ledger::default();
        let mut incidents: Vec<Incident> = saved.shelved(Shelf::Incidents)?;
        incidents.sort_by(|a, b| a.closed.unwrap_or_default().total_cmp(&b.closed.unwrap_or_default()));
        ledger.last_id = saved.shelved(Shelf::LastIncidentId)?.pop().unwrap_or_default();
        for incident in incidents {
            if incident.closed.is_some() {
                ledger.closed.push_back(incident);
            } else {
                let subject = (incident.check.clone(), incident.device_id.clone());
                ledger.open.insert(subject, Open { incident, better_since: None, is_saved: true });
            }
        }
        let acknowledged = saved.shelved::<(Subject, f64)>(Shelf::Acknowledgements)?;
        ledger.acknowledged = acknowledged.into_iter().map(|(subject, time)| (subject, (time, Moment::DAWN))).collect();
        Ok(Self { saved, clear_after: Mutex::new(clear_after), ledger: Mutex::new(ledger) })
    }

    /// Oldest first.
    pub fn open(&self) -> Vec<Incident> {
        let mut open: Vec<_> = self.ledger.lock().open.values().map(|open| open.incident.clone()).collect();
        open.sort_by_key(|incident| incident.id);
        open
    }

    /// In the order that they closed.
    pub fn closed(&self) -> Vec<Incident> {
        self.ledger.lock().closed.iter().cloned().collect()
    }

    /// The time up to which an operator has seen what this check found, if they ever acknowledged it.
    pub fn acknowledged(&self, check: &str, device_id: Option<&str>) -> Option<f64> {
        self.ledger.lock().acknowledged.get(&(check.into(), device_id.map(Into::into))).map(|&(time, _)| time)
    }

    pub fn observe(&self, Observation { check, device_id, began, trouble }: Observation) {
        let (subject, ledger) = ((check.into(), device_id.map(Into::into)), &mut *self.ledger.lock());
        // A run that was under way during an acknowledgement reports what was just acknowledged.
        if ledger.acknowledged.get(&subject).is_some_and(|&(_, at)| began < at) {
            return;
        }
        let now = WallClock::now().unix_seconds(began);
        if let (Some(trouble), false) = (&trouble, ledger.open.contains_key(&subject)) {
            ledger.last_id += 1;
            let (id, (check, device_id), trouble) = (ledger.last_id, subject.clone(), trouble.clone());
            let place = device_id.as_deref().unwrap_or("the node");
            tracing::warn!("incident {id}: {check} on {place}: {}: {:?}", trouble.severity, trouble.reason);
            let incident =
                Incident { id, check, device_id, trouble, opened: now, seen: now, closed: None, acknowledged: false };
            ledger.open.insert(subject.clone(), Open { incident, better_since: None, is_saved: false });
        }
        let Some(open) = ledger.open.get_mut(&subject) else { return };
        let outcome = if open.update(trouble, began, now, *self.clear_after.lock()) {
            self.save_open(open, ledger.last_id)
        } else {
            self.close(ledger, &subject, false).map(drop)
        };
        outcome.unwrap_or_else(|error| tracing::error!("cannot save an incident of {check}: {error:#}"));
    }

    /// Closes the incidents that nothing checks any more, except for lasting ones.
    pub fn abandon(&self, is_unchecked: impl Fn(&Incident) -> bool) {
        let ledger = &mut *self.ledger.lock();
        let orphans =
            ledger.open.iter().filter(|(_, open)| !open.incident.trouble.lasting && is_unchecked(&open.incident));
        for subject in orphans.map(|(subject, _)| subject.clone()).collect::<Vec<_>>() {
            self.close(ledger, &subject, false).inspect_err(|error| tracing::error!("{error:#}")).ok();
        }
    }

    pub fn acknowledge(&self, id: u64) -> anyhow::Result<Incident> {
        let ledger = &mut *self.ledger.lock();
        ensure!(ledger.closed.iter().all(|incident| incident.id != id), "incident {id} is already closed");
        let subject = ledger.open.iter().find(|(_, open)| open.incident.id == id).map(|(subject, _)| subject.clone());
        self.close(ledger, &subject.with_context(|| format!("there is no open incident {id}"))?, true)
    }

    fn save_open(&self, open: &mut Open, last_id: u64) -> anyhow::Result<()> {
        if !open.is_saved {
            self.saved.shelve(|shelves| {
                shelves.put(Shelf::LastIncidentId, &(), Some(&last_id))?;
                shelves.put(Shelf::Incidents, &open.incident.id, Some(&open.incident))
            })?;
        }
        open.is_saved = true;
        Ok(())
    }

    /// If this cannot be saved, the incident stays open.
    fn close(&self, ledger: &mut Ledger, subject: &Subject, acknowledged: bool) -> anyhow::Result<Incident> {
        let now = Moment::now();
        let closed = Some(WallClock::now().unix_seconds(now));
        let incident = Incident { closed, acknowledged, ..ledger.open[subject].incident.clone() };
        let forgotten = ledger.closed.front().filter(|_| ledger.closed.len() >= KEPT_CLOSED).map(|oldest| oldest.id);
        let saving = self.saved.shelve(|shelves| {
            shelves.put(Shelf::Incidents, &incident.id, Some(&incident))?;
            shelves.put(Shelf::LastIncidentId, &(), Some(&ledger.last_id))?;
            forgotten.iter().try_for_each(|id| shelves.put(Shelf::Incidents, id, None::<&()>))?;
            if acknowledged {
                shelves.put(Shelf::Acknowledgements, subject, Some(&(subject, incident.seen)))
            } else {
                Ok(())
            }
        });
        saving.with_context(|| format!("cannot close incident {}", incident.id))?;
        ledger.open.remove(subject);
        ledger.closed.retain(|old| Some(old.id) != forgotten);
        ledger.closed.push_back(incident.clone());
        if acknowledged {
            ledger.acknowledged.insert(subject.clone(), (incident.seen, now));
        }
        tracing::info!("incident {} is {}", incident.id, if acknowledged { "acknowledged" } else { "over" });
        Ok(incident)
    }
}

impl Open {
    /// Worse news counts at once, and better news once it has held. Returns whether the incident stays open.
    fn update(&mut self, found: Option<Trouble>, at: Moment, time: f64, clear_after: Duration) -> bool {
        let held = &self.incident.trouble;
        self.incident.seen = if found.is_some() { time } else { self.incident.seen };
        let rank = |trouble: &Trouble| (trouble.lasting, trouble.severity);
        if found.as_ref().is_none_or(|found| rank(found) < rank(held)) {
            if let Some(worse) = found.as_ref().filter(|found| found.severity > held.severity) {
                // A lasting warning is on the same device as a passing failure.
                self.incident.trouble = Trouble { lasting: true, ..worse.clone() };
                self.is_saved = false;
                return true;
            }
            if held.lasting || at.since(*self.better_since.get_or_insert(at)) < clear_after {
                return true;
            }
        }
        let Some(found) = found else { return false };
        self.is_saved &= found == self.incident.trouble;
        (self.incident.trouble, self.better_since) = (found, None);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Severity::{Fail, Warn};

    const CLEAR_AFTER: Duration = Duration::from_secs(60);

    fn see(incidents: &Incidents, began: Moment, found: Option<(Severity, bool)>) -> Vec<(u64, Severity)> {
        let trouble =
            found.map(|(severity, lasting)| Trouble { severity, lasting, reason: "planted".into(), action: None });
        incidents.observe(Observation { check: "check", device_id: Some("gpu"), began, trouble });
        incidents.open().iter().map(|incident| (incident.id, incident.trouble.severity)).collect()
    }

    #[test]
    fn a_condition_that_comes_and_goes_is_one_incident() {
        let incidents = Incidents::load(Arc::new(SavedState::in_memory().unwrap()), CLEAR_AFTER).unwrap();
        let start = Moment::now();
        let steps = [
            (0, Some(Warn), Some(Warn)),
            (10, Some(Fail), Some(Fail)),
            (20, None, Some(Fail)),
            (70, Some(Fail), Some(Fail)),
            (80, Some(Warn), Some(Fail)),
            (140, Some(Warn), Some(Warn)),
            // A long silence, as while the daemon was down, is not a time of good health.
            (900, None, Some(Warn)),
            (960, None, None),
        ];
        for (second, found, expected) in steps {
            let open = see(&incidents, start + Duration::from_secs(second), found.map(|severity| (severity, false)));
            assert_eq!(open, Vec::from_iter(expected.map(|severity| (1, severity))), "at {second} s");
        }
        assert_eq!(incidents.closed().len(), 1);
    }

    #[test]
    fn a_lasting_fault_needs_an_acknowledgement_which_lasts_too() {
        let saved = Arc::new(SavedState::in_memory().unwrap());
        let restart = || Incidents::load(saved.clone(), Duration::ZERO).unwrap();
        let under_way = Moment::now() - Duration::from_secs(1);
        see(&restart(), under_way, Some((Fail, true)));
        let incidents = restart();
        incidents.abandon(|_| true);
        assert_eq!(see(&incidents, Moment::now(), None), [(1, Fail)]);
        assert!(incidents.acknowledge(1).unwrap().acknowledged && incidents.acknowledge(1).is_err());
        assert_eq!(see(&incidents, under_way, Some((Fail, true))), []);

        let incidents = restart();
        assert!(
            incidents.acknowledged("check", Some("gpu")).is_some() && incidents.acknowledged("check", None).is_none()
        );
        assert_eq!(see(&incidents, Moment::now(), Some((Warn, true))), [(2, Warn)]);
    }
}
