//! A thread that runs some tasks and sleeps until the next is due.

use super::event::{CardId, Event};
use super::task::{Pass, Task};
use crate::Moment;
use crate::clock::Stage;
use crate::node::NodeLink;
use parking_lot::{Condvar, Mutex};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

/// What every thread of a sampler needs.
pub struct SamplerContext {
    pub link: Arc<NodeLink>,
    pub events: mpsc::Sender<Event>,
    /// How many cards the last scan listed.
    pub card_count: AtomicU32,
}

impl SamplerContext {
    pub fn now(&self) -> Moment {
        self.link.clock.now()
    }
}

/// Dropping it ends the thread, once any read in progress returns.
pub struct Lane {
    name: &'static str,
    state: Arc<LaneState>,
    has_thread: bool,
}

#[derive(Clone, Copy)]
pub enum Activity {
    Reading { card: CardId, since: Moment },
    Waiting { until: Moment },
}

struct LaneState {
    stage: Stage,
    /// It is `None` once the lane is dropped.
    tasks: Mutex<Option<Vec<Arc<Task>>>>,
    /// The thread must look at its tasks again without waiting for the next to be due.
    is_woken: AtomicBool,
    wake_up: Condvar,
    activity: Mutex<Activity>,
}

impl Lane {
    /// The lane reads nothing before [`Lane::ensure_thread`].
    pub fn new(name: &'static str, tasks: Vec<Arc<Task>>) -> Self {
        let is_slow = tasks.iter().any(|task| task.slow_period.is_some());
        let state = LaneState {
            stage: if is_slow { Stage::SlowReadings } else { Stage::Readings },
            tasks: Mutex::new(Some(tasks)),
            is_woken: AtomicBool::new(true),
            wake_up: Condvar::new(),
            activity: Mutex::new(Activity::Waiting { until: Moment::DAWN }),
        };
        Self { name, state: Arc::new(state), has_thread: false }
    }

    /// Starts the lane's thread unless it is running. After a failure it can be called again.
    pub fn ensure_thread(&mut self, context: &Arc<SamplerContext>) -> io::Result<()> {
        if !self.has_thread {
            let state = self.state.clone();
            let context = context.clone();
            std::thread::Builder::new().name(self.name.into()).spawn(move || state.run(&context))?;
            self.has_thread = true;
        }
        Ok(())
    }

    pub fn activity(&self, now: Moment) -> Activity {
        let activity = *self.state.activity.lock();
        match activity {
            Activity::Waiting { .. } if self.state.is_woken.load(SeqCst) => Activity::Waiting { until: now },
            _ => activity,
        }
    }

    /// Changes the lane's tasks and has it look at each of them now.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Vec<Arc<Task>>) -> T) -> T {
        let mut tasks = self.state.tasks.lock();
        self.state.is_woken.store(true, SeqCst);
        self.state.wake_up.notify_one();
        change(tasks.get_or_insert_default())
    }

    pub fn wake(&self) {
        self.edit(|_| ());
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let mut tasks = self.state.tasks.lock();
        *tasks = None;
        self.state.is_woken.store(true, SeqCst);
        self.state.wake_up.notify_one();
    }
}

impl LaneState {
    fn run(&self, context: &SamplerContext) {
        let mut tasks = Vec::new();
        let mut pass = Pass::default();
        let mut due = Moment::NEVER;
        let ticks = context.link.clock.register(self.stage);
        while self.sleep(due, &mut tasks, context) {
            due = self.run_pass(&tasks, &mut pass, context);
            *self.activity.lock() = Activity::Waiting { until: due };
            ticks.finished_until(due);
        }
    }

    /// Waits until `due` or a wake-up, and brings `tasks` up to date. Returns false once the lane is dropped.
    fn sleep(&self, due: Moment, tasks: &mut Vec<Arc<Task>>, context: &SamplerContext) -> bool {
        let mut assigned = self.tasks.lock();
        if !self.is_woken.load(SeqCst) {
            self.wake_up.wait_for(&mut assigned, due.since(context.now()));
        }
        if self.is_woken.load(SeqCst) {
            *self.activity.lock() = Activity::Waiting { until: context.now() };
            self.is_woken.store(false, SeqCst);
            let Some(assigned) = &*assigned else { return false };
            tasks.clone_from(assigned);
        }
        true
    }

    /// Reads whatever is due, and returns when the next read is.
    fn run_pass(&self, tasks: &[Arc<Task>], pass: &mut Pass, context: &SamplerContext) -> Moment {
        pass.begin(context.now(), context.card_count.load(SeqCst));
        let has_several_cards = tasks.iter().any(|task| task.card != tasks[0].card);
        for task in tasks {
            task.prepare(pass, has_several_cards);
        }

        let mut due = Moment::NEVER;
        for task in tasks {
            // The remaining tasks may have been moved to another lane while a read hung.
            if self.is_woken.load(SeqCst) && !self.holds(task) {
                continue;
            }
            *self.activity.lock() = Activity::Reading { card: task.card, since: pass.now };
            due = due.min(task.run(pass, &context.events));
        }
        if pass.missed_ticks > 0 {
            context.link.count_missed_ticks(pass.missed_ticks);
        }
        due
    }

    fn holds(&self, task: &Arc<Task>) -> bool {
        let tasks = self.tasks.lock();
        tasks.iter().flatten().any(|held| Arc::ptr_eq(held, task))
    }
}
