use super::*;
use crate::Node;
use crate::health::Health;
use Severity::{Fail, Warn};

const CLEAR_AFTER: Duration = Duration::from_secs(60);

fn start(saved: &Arc<SavedState>, clear_after: Duration) -> Arc<Health> {
    Health::start(&Node::new(Default::default(), Clock::system().unwrap()), saved.clone(), clear_after).unwrap()
}

fn new_state() -> Arc<SavedState> {
    Arc::new(SavedState::in_memory().unwrap())
}

fn problem(severity: Severity) -> Problem {
    Problem { severity, lasting: false, until_tested: false, reason: "planted".into(), action: None }
}

fn transient(severity: Severity) -> CheckOutcome {
    CheckOutcome::Problem(problem(severity))
}

fn lasting(severity: Severity) -> CheckOutcome {
    CheckOutcome::Problem(Problem { lasting: true, ..problem(severity) })
}

fn see(health: &Health, began: Moment, outcome: CheckOutcome) -> Vec<(u64, Severity)> {
    health.incidents.observe(Observation { check: "check", device_id: Some("gpu"), began, outcome, last_event: 7 });
    health.incidents.open().iter().map(|incident| (incident.id, incident.problem.severity)).collect()
}

#[test]
fn a_condition_that_comes_and_goes_is_one_incident() {
    let health = start(&new_state(), CLEAR_AFTER);
    let start = Moment::now();
    let steps = [
        (0, transient(Warn), Some(Warn)),
        (10, transient(Fail), Some(Fail)),
        (20, CheckOutcome::Nothing, Some(Fail)),
        (70, transient(Fail), Some(Fail)),
        (80, transient(Warn), Some(Fail)),
        (140, transient(Warn), Some(Warn)),
        // A long silence, as while the daemon was down, is not a time of good health.
        (900, CheckOutcome::Nothing, Some(Warn)),
        // Nor is a time in which the check could not tell.
        (930, CheckOutcome::Unknown, Some(Warn)),
        (960, CheckOutcome::Nothing, Some(Warn)),
        (1020, CheckOutcome::Nothing, None),
    ];
    for (second, outcome, expected) in steps {
        let open = see(&health, start + Duration::from_secs(second), outcome);
        assert_eq!(open, Vec::from_iter(expected.map(|severity| (1, severity))), "at {second} s");
    }
    assert_eq!(health.incidents.closed().len(), 1);
    let changes: Vec<_> = health.events.find(|_| true).iter().map(|event| event.what.message.clone()).collect();
    assert_eq!(changes, ["incident 1 went from warn to fail: planted", "incident 1 went from fail to warn: planted"]);
}

#[test]
fn a_lasting_fault_needs_an_acknowledgement_which_lasts_too() {
    let saved = new_state();
    let under_way = Moment::now() - Duration::from_secs(1);
    see(&start(&saved, Duration::ZERO), under_way, lasting(Fail));
    let health = start(&saved, Duration::ZERO);
    health.incidents.abandon(|_| true);
    health.incidents.note_passed_test("gpu", Moment::now());
    assert_eq!(see(&health, Moment::now(), CheckOutcome::Nothing), [(1, Fail)]);
    assert!(health.incidents.acknowledge(1).unwrap().acknowledged && health.incidents.acknowledge(1).is_err());
    assert_eq!(see(&health, under_way, lasting(Fail)), []);

    let health = start(&saved, Duration::ZERO);
    assert!(health.incidents.acknowledged("check", Some("gpu")).is_some());
    assert!(health.incidents.acknowledged("check", None).is_none());
    assert_eq!(health.incidents.acknowledged_event("check", Some("gpu")), 7);
    assert_eq!(see(&health, Moment::now(), lasting(Warn)), [(2, Warn)]);
}

#[test]
fn only_evidence_closes_or_lowers_a_failure() {
    let health = start(&new_state(), Duration::ZERO);
    see(&health, Moment::now(), transient(Fail));
    health.incidents.abandon(|_| true);
    assert_eq!(see(&health, Moment::now(), CheckOutcome::AtLeast(problem(Warn))), [(1, Fail)]);
    assert_eq!(see(&health, Moment::now(), CheckOutcome::Unknown), [(1, Fail)]);
    assert_eq!(see(&health, Moment::now(), CheckOutcome::Nothing), []);
}

#[test]
fn a_test_closes_only_what_was_over_before_it_began() {
    let health = start(&new_state(), Duration::ZERO);
    let found = Moment::now();
    see(&health, found, CheckOutcome::Problem(Problem { lasting: true, until_tested: true, ..problem(Fail) }));
    health.incidents.note_passed_test("gpu", found - Duration::from_secs(1));
    health.incidents.note_passed_test("another", found + Duration::from_secs(1));
    assert_eq!(health.incidents.open().len(), 1);
    health.incidents.note_passed_test("gpu", found + Duration::from_secs(1));
    assert_eq!(health.incidents.open(), []);
}
