use super::*;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::task::{Context, Wake};

const SECOND: Duration = Duration::from_secs(1);
const MILLISECOND: Duration = Duration::from_millis(1);
const START: Moment = Moment(100_000_000);

/// A wait that is polled again only after it has been woken, as an executor would do it.
struct Task<'a> {
    wait: Pin<Box<dyn Future<Output = ()> + 'a>>,
    woken: Arc<Woken>,
    has_ended: bool,
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl<'a> Task<'a> {
    fn start(wait: impl Future<Output = ()> + 'a) -> Self {
        let mut task = Self { wait: Box::pin(wait), woken: Arc::new(Woken(true.into())), has_ended: false };
        assert!(!task.has_ended());
        task
    }

    fn has_ended(&mut self) -> bool {
        if self.woken.0.swap(false, Relaxed) && !self.has_ended {
            let waker = Waker::from(self.woken.clone());
            self.has_ended = self.wait.as_mut().poll(&mut Context::from_waker(&waker)).is_ready();
        }
        self.has_ended
    }
}

#[test]
fn each_stage_starts_when_the_one_before_has_finished() {
    let clock = Clock::manual(START);
    let next = START + 2 * SECOND;
    let lane = clock.register(Stage::Readings);
    let first = clock.register(Stage::Derivations { depth: 0 });
    let second = clock.register(Stage::Derivations { depth: 1 });
    let check = clock.register(Stage::Checks);
    lane.finished_until(START + SECOND);
    let mut tasks = [
        Task::start(first.next_tick(SECOND)),
        Task::start(second.next_tick(SECOND)),
        Task::start(check.next_tick(SECOND)),
        Task::start(clock.next_tick(Stage::Reports, SECOND)),
    ];
    clock.advance(SECOND + 100 * MILLISECOND);
    for (started, member) in [&lane, &first, &second, &check].into_iter().enumerate() {
        let ended = tasks.each_mut().map(Task::has_ended);
        assert_eq!(ended, [0, 1, 2, 3].map(|position| position < started));
        member.finished_until(next);
    }
    assert!(tasks[3].has_ended());
}

#[test]
fn a_hung_read_delays_one_tick_by_its_limit_and_no_later_tick() {
    let clock = Clock::manual(START);
    let lane = clock.register(Stage::Readings);
    lane.finished_until(START + SECOND);
    let mut check = Task::start(clock.next_tick(Stage::Checks, SECOND));
    clock.advance(SECOND + 199 * MILLISECOND);
    assert!(!check.has_ended());
    clock.advance(MILLISECOND);
    assert!(check.has_ended());

    let mut check = Task::start(clock.next_tick(Stage::Checks, SECOND));
    clock.advance(800 * MILLISECOND);
    assert!(check.has_ended());
}

#[test]
fn a_chain_keeps_its_order_beside_a_derivation_that_hangs() {
    let clock = Clock::manual(START);
    let hung = clock.register(Stage::Derivations { depth: 0 });
    let second = clock.register(Stage::Derivations { depth: 1 });
    let third = clock.register(Stage::Derivations { depth: 2 });
    hung.finished_until(START + SECOND);
    let mut tasks = [Task::start(second.next_tick(SECOND)), Task::start(third.next_tick(SECOND))];
    clock.advance(SECOND + 250 * MILLISECOND);
    assert_eq!(tasks.each_mut().map(Task::has_ended), [true, false]);
    second.finished_until(START + 2 * SECOND);
    assert!(tasks[1].has_ended());
}

#[test]
fn fast_work_keeps_its_pace_beside_a_slow_read() {
    let clock = Clock::manual(START);
    let lane = clock.register(Stage::Readings);
    lane.finished_until(START + 10 * MILLISECOND);
    let mut watch = Task::start(clock.next_tick(Stage::Checks, 10 * MILLISECOND));
    clock.advance(14 * MILLISECOND);
    assert!(!watch.has_ended());
    clock.advance(MILLISECOND);
    assert!(watch.has_ended());
}

#[test]
fn a_tick_is_never_early_and_does_not_wait_for_a_member_that_has_left() {
    let clock = Clock::manual(START);
    let lane = clock.register(Stage::Readings);
    let mut sink = Task::start(clock.next_tick(Stage::Reports, SECOND));
    lane.finished_until(START + 5 * SECOND);
    clock.advance(999 * MILLISECOND);
    assert!(!sink.has_ended());
    lane.finished_until(START + SECOND);
    clock.advance(MILLISECOND);
    assert!(!sink.has_ended());
    drop(lane);
    assert!(sink.has_ended());
}

#[test]
fn the_system_clock_wakes_a_sleeper_after_a_later_alarm_was_set() {
    let clock = Clock::system().unwrap();
    let _later = Task::start(clock.sleep(3600 * SECOND));
    let due = clock.now() + 2 * MILLISECOND;
    pollster::block_on(clock.sleep_until(due));
    assert!(clock.now() >= due);
}
