//! The node's one clock. It tells the time, and runs the work of each tick in order.
//!
//! A tick is a whole multiple of a period. At a tick the devices are read. Derivations follow as soon as those reads
//! have ended, then health checks, then sinks and jobs. Tests use a clock that they move by hand.

mod alarm;
mod moment;
mod schedule;
mod wall;

pub use moment::Moment;
pub use schedule::Stage;
pub use wall::WallClock;

use alarm::Alarm;
use parking_lot::Mutex;
use schedule::{Schedule, Wait};
use std::future::poll_fn;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};
use std::time::Duration;

#[derive(Clone)]
pub struct Clock(Arc<ClockState>);

struct ClockState {
    time: TimeSource,
    schedule: Mutex<Schedule>,
    next_id: AtomicU64,
}

enum TimeSource {
    System(Alarm),
    /// Microseconds, which only [`Clock::advance`] changes.
    Manual(AtomicI64),
}

impl Clock {
    pub fn system() -> std::io::Result<Self> {
        let alarm = Alarm::new()?;
        let listener = alarm.listener();
        let clock = Self::with_time(TimeSource::System(alarm));
        let state = Arc::downgrade(&clock.0);
        std::thread::Builder::new().name("clock".into()).spawn(move || wake_at_alarms(&listener, &state))?;
        Ok(clock)
    }

    /// A clock for tests, which stands still until it is advanced.
    pub fn manual(start: Moment) -> Self {
        Self::with_time(TimeSource::Manual(AtomicI64::new(start.0)))
    }

    fn with_time(time: TimeSource) -> Self {
        Self(Arc::new(ClockState { time, schedule: Mutex::default(), next_id: AtomicU64::new(0) }))
    }

    pub fn now(&self) -> Moment {
        match &self.0.time {
            TimeSource::System(_) => Moment::now(),
            TimeSource::Manual(micros) => Moment(micros.load(Relaxed)),
        }
    }

    pub fn is_manual(&self) -> bool {
        matches!(self.0.time, TimeSource::Manual(_))
    }

    /// Moves a manual clock forward, and wakes whatever is then due.
    pub fn advance(&self, span: Duration) {
        let TimeSource::Manual(micros) = &self.0.time else { panic!("only a manual clock can be advanced") };
        micros.fetch_add(moment::micros(span), Relaxed);
        self.change_schedule(|_| ());
    }

    pub async fn sleep_until(&self, moment: Moment) {
        self.wait(Wait::until(moment)).await;
    }

    pub async fn sleep(&self, span: Duration) {
        self.sleep_until(self.now() + span).await;
    }

    /// Waits for the next tick of `period`, and then for the stages before `stage` to finish their work on it.
    ///
    /// Later stages do not wait for the caller. If they should, use [`Clock::register`].
    pub async fn next_tick(&self, stage: Stage, period: Duration) {
        self.wait_for_tick(stage, self.now().next_tick(period), period).await;
    }

    /// As [`Clock::next_tick`], for a tick that the caller has chosen.
    pub async fn wait_for_tick(&self, stage: Stage, tick: Moment, period: Duration) {
        self.wait(Wait::for_tick(stage, tick, period)).await;
    }

    /// Adds a piece of periodic work that later stages wait for.
    pub fn register(&self, stage: Stage) -> TickMember {
        let id = self.new_id();
        self.change_schedule(|schedule| schedule.add_member(id, stage));
        TickMember { clock: self.clone(), id }
    }

    async fn wait(&self, wait: Wait) {
        let waiter = Waiter { clock: self, id: self.new_id(), wait };
        poll_fn(|context| waiter.poll(context.waker())).await;
    }

    fn new_id(&self) -> u64 {
        self.0.next_id.fetch_add(1, Relaxed)
    }

    /// Every change goes through here, since any change can end a wait or move the next alarm.
    fn change_schedule<T>(&self, change: impl FnOnce(&mut Schedule) -> T) -> T {
        let mut schedule = self.0.schedule.lock();
        let outcome = change(&mut schedule);
        let (ready, next_alarm) = schedule.take_ready(self.now());
        if let TimeSource::System(alarm) = &self.0.time {
            alarm.set(next_alarm);
        }
        drop(schedule);
        ready.into_iter().for_each(Waker::wake);
        outcome
    }
}

fn wake_at_alarms(listener: &alarm::AlarmListener, state: &Weak<ClockState>) {
    loop {
        listener.wait();
        let Some(state) = state.upgrade() else { return };
        Clock(state).change_schedule(|_| ());
    }
}

/// A wait in progress. Dropping it cancels the wait.
struct Waiter<'a> {
    clock: &'a Clock,
    id: u64,
    wait: Wait,
}

impl Waiter<'_> {
    fn poll(&self, waker: &Waker) -> Poll<()> {
        self.clock.change_schedule(|schedule| {
            if schedule.end_of(self.wait) <= self.clock.now() {
                schedule.remove_waiter(self.id, self.wait);
                return Poll::Ready(());
            }
            schedule.add_waiter(self.id, self.wait, waker.clone());
            Poll::Pending
        })
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.clock.change_schedule(|schedule| schedule.remove_waiter(self.id, self.wait));
    }
}

/// Periodic work that later stages wait for. Dropping it takes the work out of the schedule.
pub struct TickMember {
    clock: Clock,
    id: u64,
}

impl TickMember {
    /// Says that the work on every tick before `due` is finished. For a member that keeps its own timer.
    pub fn finished_until(&self, due: Moment) {
        self.clock.change_schedule(|schedule| schedule.set_due(self.id, due));
    }

    /// As [`Clock::next_tick`]. Later stages then wait until the member asks for another tick.
    pub async fn next_tick(&self, period: Duration) {
        let tick = self.clock.now().next_tick(period);
        let stage = self.clock.change_schedule(|schedule| {
            schedule.set_due(self.id, tick);
            schedule.stage_of(self.id)
        });
        self.clock.wait_for_tick(stage, tick, period).await;
    }

    /// Takes effect at the member's next call of [`TickMember::next_tick`].
    pub fn set_stage(&self, stage: Stage) {
        self.clock.change_schedule(|schedule| schedule.set_stage(self.id, stage));
    }
}

impl Drop for TickMember {
    fn drop(&mut self) {
        self.clock.change_schedule(|schedule| schedule.remove_member(self.id));
    }
}

#[cfg(test)]
mod tests;
