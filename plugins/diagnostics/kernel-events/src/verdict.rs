//! What a device's or the node's events add up to.

use crate::table::Action;
use accelmon_sdk::events::FaultClass;
use accelmon_sdk::health::UnacknowledgedEvent;
use accelmon_sdk::{Findings, Outcome, Severity, Verdict};

const TEST_IT: &str = "run `accelmon diag --level 2` on the device when it is idle";
const LOOK_IT_UP: &str = "see `accelmon events` and the kernel log";
/// The host keeps 1,000 events of a class for all devices together, so a higher count might never be reached.
const MAX_REPEAT_COUNT: usize = 100;

pub fn advice(action: Action) -> &'static str {
    match action {
        Action::Reset => "drain the node and reset the device; if it happens again, replace it",
        Action::Reboot => "drain and reboot the node; if it happens again, replace the device",
        Action::Replace => "drain the node and replace the device",
    }
}

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Severities {
    hardware: Severity,
    suspect: Severity,
}

impl Default for Severities {
    fn default() -> Self {
        Self { hardware: Severity::Fail, suspect: Severity::Warn }
    }
}

/// Events that mean little alone, and more when there are many of them.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Repeat {
    kind: String,
    code: Option<u32>,
    count: usize,
    #[serde(default = "an_hour")]
    within_seconds: u32,
    #[serde(default = "warn")]
    severity: Severity,
}

fn an_hour() -> u32 {
    3600
}

fn warn() -> Severity {
    Severity::Warn
}

pub struct VerdictRules {
    severities: Severities,
    suspect_seconds: f64,
    repeats: Vec<Repeat>,
}

impl VerdictRules {
    /// A site's repeat replaces the built-in one of the same kind and code.
    pub fn new(severities: Severities, suspect_seconds: u32, mut repeats: Vec<Repeat>) -> Result<Self, String> {
        for repeat in &mut repeats {
            repeat.kind = repeat.kind.trim().to_ascii_lowercase();
            if !(1..=MAX_REPEAT_COUNT).contains(&repeat.count) {
                return Err(format!("repeats: the count for {:?} must be from 1 to {MAX_REPEAT_COUNT}", repeat.kind));
            }
        }
        // One program's hang gives a reset or two. A link that is sound corrects a few errors a day.
        for (kind, code, count) in [("reset_begin", None, 5), ("aer", None, 100), ("xid", Some(92), 10)] {
            if !repeats.iter().any(|repeat| repeat.kind == kind && repeat.code == code) {
                repeats.push(Repeat { kind: kind.into(), code, count, within_seconds: an_hour(), severity: warn() });
            }
        }
        Ok(Self { severities, suspect_seconds: suspect_seconds.into(), repeats })
    }

    /// `None` if the events give no reason for an incident.
    pub fn judge(&self, events: &[UnacknowledgedEvent]) -> Option<Outcome> {
        let of_class = |class| events.iter().filter(move |noted| noted.event.fault == class);
        let mut findings = Findings::on(0);
        let hardware: Vec<_> = of_class(FaultClass::Hardware).collect();
        if let Some(gravest) = gravest(&hardware) {
            let action = gravest.action.as_deref().unwrap_or(match gravest.event.device {
                Some(_) => advice(Action::Reset),
                None => LOOK_IT_UP,
            });
            findings.report_lasting(self.severities.hardware, summarise(gravest, hardware.len()), action);
        }
        // Beside a failure, the unclear events are usually its consequences.
        if hardware.is_empty() || self.severities.hardware < Severity::Fail {
            let suspect: Vec<_> =
                of_class(FaultClass::Suspect).filter(|noted| noted.age < self.suspect_seconds).collect();
            if let Some(gravest) = gravest(&suspect) {
                let action = gravest.action.as_deref().unwrap_or(gravest.event.device.map_or(LOOK_IT_UP, |_| TEST_IT));
                findings.report(self.severities.suspect, summarise(gravest, suspect.len()), action);
            }
            for repeat in &self.repeats {
                repeat.judge(events, &mut findings);
            }
        }
        Some(findings.conclude("", "")).filter(|outcome| outcome.verdict != Verdict::Skip)
    }
}

impl Repeat {
    fn judge(&self, events: &[UnacknowledgedEvent], findings: &mut Findings) {
        let mut alike = events.iter().filter(|noted| {
            noted.event.kind == self.kind
                && self.code.is_none_or(|code| noted.event.code == Some(code))
                && noted.age < self.within_seconds.into()
        });
        if let Some(last) = alike.nth(self.count - 1) {
            let reason = format!("{}, at least {} times in {} s", last.event.message, self.count, self.within_seconds);
            findings.report(self.severity, reason, last.event.device.map_or(LOOK_IT_UP, |_| TEST_IT));
        }
    }
}

/// The first of the events with the most drastic remedy. The first is usually the cause of the rest.
fn gravest<'a>(events: &[&'a UnacknowledgedEvent]) -> Option<&'a UnacknowledgedEvent> {
    let remedy = |noted: &UnacknowledgedEvent| {
        [Action::Reboot, Action::Replace].into_iter().find(|&action| noted.action.as_deref() == Some(advice(action)))
    };
    events.iter().rev().copied().max_by_key(|noted| remedy(noted))
}

fn summarise(gravest: &UnacknowledgedEvent, count: usize) -> String {
    match count - 1 {
        0 => gravest.event.message.clone(),
        1 => format!("{} (and 1 more event)", gravest.event.message),
        more => format!("{} (and {more} more events)", gravest.event.message),
    }
}
