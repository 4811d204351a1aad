//! One source with its schedule.

use super::event::{CardId, Event, Refresh};
use super::status::SampledDevice;
use crate::driver::{Outage, Readings, Source, catch_panic};
use crate::{Absence, DeviceState, FieldId, Moment};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// Reads shorter than this cost CPU, not waiting, so another thread would not help them.
const MIN_LAG: Duration = Duration::from_micros(200);
const LAGS_IN_A_ROW: u32 = 8;
/// A task that is stuck takes no more than this many refreshes.
const MAX_WAITING_REFRESHES: usize = 64;
/// Just after a task has moved between lanes, the old lane may still be reading it. The new one then waits this long.
const RETRY_AFTER_MOVE: Duration = Duration::from_millis(100);

pub struct Task {
    pub card: CardId,
    pub device: Arc<SampledDevice>,
    pub slow_period: Option<Duration>,
    fields: Vec<FieldId>,
    joins_every_refresh: bool,
    /// Plans and refreshes wait here, because `work` stays locked for as long as a read hangs.
    inbox: Mutex<Inbox>,
    is_inbox_filled: AtomicBool,
    work: Mutex<TaskWork>,
}

#[derive(Default)]
struct Inbox {
    plan: Option<Vec<(FieldId, Duration)>>,
    refreshes: Vec<Refresh>,
}

struct TaskWork {
    source: Box<dyn Source>,
    groups: Vec<FieldGroup>,
    /// The fields of the read that has been prepared. It is empty if there is none.
    wanted: Vec<FieldId>,
    /// The shortest period among those fields.
    wanted_period: Duration,
    /// The refreshes that the prepared read answers.
    refreshes: Vec<Refresh>,
    lags_in_a_row: u32,
}

/// The fields that share a period.
struct FieldGroup {
    period: Duration,
    due: Moment,
    fields: Vec<FieldId>,
}

/// What a lane carries from one task to the next while it goes through them once.
#[derive(Default)]
pub struct Pass {
    /// The time at the end of the last read, which saves reading the clock twice for each task.
    pub now: Moment,
    /// How many reads were skipped because the one before ran late.
    pub missed_ticks: u64,
    card_count: u32,
    /// It is kept only so that its memory is reused.
    readings: Readings,
}

impl Pass {
    pub fn begin(&mut self, now: Moment, card_count: u32) {
        self.now = now;
        self.missed_ticks = 0;
        self.card_count = card_count;
    }
}

impl Task {
    pub fn new(card: CardId, device: Arc<SampledDevice>, source: Box<dyn Source>, fields: Vec<FieldId>) -> Self {
        Self {
            card,
            device,
            slow_period: source.slow_period(),
            fields,
            joins_every_refresh: source.joins_every_refresh(),
            inbox: Mutex::default(),
            is_inbox_filled: AtomicBool::new(false),
            work: Mutex::new(TaskWork {
                source,
                groups: Vec::new(),
                wanted: Vec::new(),
                wanted_period: Duration::ZERO,
                refreshes: Vec::new(),
                lags_in_a_row: 0,
            }),
        }
    }

    /// Takes this task's own fields from its device's plan.
    pub fn plan(&self, periods: &[(FieldId, Duration)]) {
        let floor = self.slow_period.unwrap_or_default();
        let own = periods.iter().filter(|(field, _)| self.fields.contains(field));
        let plan = own.map(|&(field, period)| (field, period.max(floor))).collect();
        self.inbox.lock().plan = Some(plan);
        self.is_inbox_filled.store(true, SeqCst);
    }

    /// Whether a refresh that leaves slow sources out reads this one. A slow read of a device that is down may block.
    pub fn is_quick(&self) -> bool {
        self.slow_period.is_none() || (self.joins_every_refresh && self.device.state().is_up())
    }

    pub fn refresh(&self, refresh: &Refresh) {
        let mut inbox = self.inbox.lock();
        if inbox.refreshes.len() < MAX_WAITING_REFRESHES {
            inbox.refreshes.push(refresh.clone());
            self.is_inbox_filled.store(true, SeqCst);
        }
    }

    /// Decides what [`Task::run`] will read. It does not block.
    pub fn prepare(&self, pass: &mut Pass, prefetch: bool) {
        let Some(mut work) = self.work.try_lock() else { return };
        // Another lane prepared a read and then stalled. That read comes first, since it may have been prefetched.
        if !work.wanted.is_empty() {
            return;
        }
        if self.is_inbox_filled.load(SeqCst) {
            self.is_inbox_filled.store(false, SeqCst);
            let inbox = std::mem::take(&mut *self.inbox.lock());
            if let Some(plan) = inbox.plan {
                work.replan(plan, pass.now);
            }
            work.refreshes = inbox.refreshes;
        }
        work.choose_fields(pass);
        let TaskWork { source, wanted, .. } = &mut *work;
        if prefetch && !wanted.is_empty() {
            source.prefetch(wanted);
        }
    }

    /// Makes the read that has been prepared, if any, and returns when the task is due next.
    pub fn run(&self, pass: &mut Pass, events: &mpsc::Sender<Event>) -> Moment {
        let Some(mut work) = self.work.try_lock() else { return pass.now + RETRY_AFTER_MOVE };
        if !work.wanted.is_empty() {
            self.read(&mut work, pass, events);
            work.wanted.clear();
        }
        work.refreshes.clear();
        if self.is_inbox_filled.load(SeqCst) {
            return pass.now;
        }
        work.groups.iter().map(|group| group.due).min().unwrap_or(Moment::NEVER)
    }

    fn read(&self, work: &mut TaskWork, pass: &mut Pass, events: &mpsc::Sender<Event>) {
        let readings = &mut pass.readings;
        readings.clear();
        let called = pass.now;
        let outcome = catch_panic(|| work.source.read(&work.wanted, readings)).unwrap_or(Err(Absence::Error));
        pass.now = self.device.link.clock.now();
        if let Err(absence) = outcome {
            readings.values.clear();
            readings.processes = None;
            for &field in &work.wanted {
                readings.number(field, Err(absence));
            }
        }
        // Values are stamped with the start of the read, so that those from before a hang are not taken for fresh ones.
        let during = readings.read_during.clone().unwrap_or(called..pass.now);
        let at = during.start.min(pass.now);
        self.device.record(at, readings);

        let outage = work.source.outage();
        if outage == Some(Outage::DriverStopped) {
            events.send(Event::DriverStopped(self.card)).ok();
            return;
        }
        if self.slow_period.is_some() {
            return;
        }
        if self.update_state(outcome, outage, at) {
            events.send(Event::StateChanged).ok();
        }
        let fair_share = (work.wanted_period / pass.card_count.max(1)).max(MIN_LAG);
        work.lags_in_a_row = if during.end.since(during.start) > fair_share { work.lags_in_a_row + 1 } else { 0 };
        if work.lags_in_a_row >= LAGS_IN_A_ROW {
            events.send(Event::Lagging(self.card)).ok();
        }
    }

    /// Returns whether the state changed.
    fn update_state(&self, outcome: Result<(), Absence>, outage: Option<Outage>, at: Moment) -> bool {
        match (outcome, outage) {
            (Err(Absence::Lost), _) => self.device.set_state(DeviceState::Lost, "the driver reports it gone"),
            (Err(Absence::Suspended), _) => self.device.set_state(DeviceState::Suspended, "asleep to save power"),
            (_, Some(outage)) => self.device.note_outage(&outage, at),
            _ => self.device.set_state(DeviceState::Up, ""),
        }
    }
}

impl TaskWork {
    fn replan(&mut self, mut plan: Vec<(FieldId, Duration)>, now: Moment) {
        plan.sort_by_key(|&(field, period)| (period, field));
        let groups = plan.chunk_by(|a, b| a.1 == b.1).map(|run| {
            let period = run[0].1;
            let fields: Vec<_> = run.iter().map(|&(field, _)| field).collect();
            let is_served = |field| self.groups.iter().any(|old| old.period <= period && old.fields.contains(field));
            // A field that is new, or that is now wanted more often, is read at once.
            let due = if fields.iter().all(is_served) {
                let same_period = self.groups.iter().find(|old| old.period == period);
                same_period.map_or(now.next_tick(period), |old| old.due)
            } else {
                now
            };
            FieldGroup { period, due, fields }
        });
        self.groups = groups.collect();
    }

    /// Puts the fields that are due in `wanted`, or all of them for a refresh, and moves their deadlines on.
    fn choose_fields(&mut self, pass: &mut Pass) {
        for group in &mut self.groups {
            if group.due <= pass.now {
                pass.missed_ticks += (pass.now.since(group.due).as_micros() / group.period.as_micros().max(1)) as u64;
                group.due = pass.now.next_tick(group.period);
            } else if self.refreshes.is_empty() {
                continue;
            }
            // The groups are in order of period, and each group's fields are sorted.
            let is_first = self.wanted.is_empty();
            self.wanted.extend_from_slice(&group.fields);
            if is_first {
                self.wanted_period = group.period;
            } else {
                self.wanted.sort_unstable();
            }
        }
    }
}
