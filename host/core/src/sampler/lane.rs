//! A thread that runs some tasks and sleeps until the next is due.

use super::conductor::Event;
use super::task::{Task, Turn};
use crate::Moment;
use crate::feed::{Notice, Report};
use parking_lot::{Condvar, Mutex};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

/// What every lane of a sampler needs.
pub struct Wiring {
    pub report: Arc<dyn Report>,
    pub events: mpsc::Sender<Event>,
    pub cards: AtomicU32,
}

/// Dropping it ends the thread, once any read in progress returns.
pub struct Lane(Arc<Shared>);

#[derive(Clone, Copy)]
pub enum Activity {
    Reading { card: usize, since: Moment },
    Waiting { until: Moment },
}

struct Shared {
    /// `None` once the lane is dropped.
    tasks: Mutex<Option<Vec<Arc<Task>>>>,
    roused: AtomicBool,
    alarm: Condvar,
    activity: Mutex<Activity>,
}

impl Lane {
    pub fn start(name: &str, tasks: Vec<Arc<Task>>, wiring: Arc<Wiring>) -> Self {
        let shared = Arc::new(Shared {
            tasks: Mutex::new(Some(tasks)),
            roused: AtomicBool::new(true),
            alarm: Condvar::new(),
            activity: Mutex::new(Activity::Waiting { until: Moment::now() }),
        });
        let lane = Self(shared.clone());
        super::spawn(name, move || shared.run(&wiring));
        lane
    }

    pub fn activity(&self) -> Activity {
        let activity = *self.0.activity.lock();
        match activity {
            Activity::Waiting { .. } if self.0.roused.load(SeqCst) => Activity::Waiting { until: Moment::now() },
            _ => activity,
        }
    }

    /// Changes the lane's tasks and has it look at each of them now.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Vec<Arc<Task>>) -> T) -> T {
        let mut tasks = self.0.tasks.lock();
        self.0.roused.store(true, SeqCst);
        self.0.alarm.notify_one();
        change(tasks.get_or_insert_default())
    }

    pub fn rouse(&self) {
        self.edit(|_| ());
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let mut tasks = self.0.tasks.lock();
        *tasks = None;
        self.0.roused.store(true, SeqCst);
        self.0.alarm.notify_one();
    }
}

impl Shared {
    fn run(&self, wiring: &Wiring) {
        let mut tasks = Vec::new();
        let mut turn = Turn::default();
        let mut due = Moment::NEVER;
        loop {
            {
                let mut assigned = self.tasks.lock();
                if !self.roused.load(SeqCst) {
                    self.alarm.wait_for(&mut assigned, due.since(Moment::now()));
                }
                if self.roused.load(SeqCst) {
                    *self.activity.lock() = Activity::Waiting { until: Moment::now() };
                    self.roused.store(false, SeqCst);
                    let Some(assigned) = &*assigned else { return };
                    tasks.clone_from(assigned);
                }
            }
            due = self.tick(&tasks, &mut turn, wiring);
            *self.activity.lock() = Activity::Waiting { until: due };
        }
    }

    fn tick(&self, tasks: &[Arc<Task>], turn: &mut Turn, wiring: &Wiring) -> Moment {
        let mut due = Moment::NEVER;
        turn.now = Moment::now();
        turn.cards = wiring.cards.load(SeqCst);
        for task in tasks {
            // The remaining tasks may have been moved to another lane while a read hung.
            if self.roused.load(SeqCst) && !self.holds(task) {
                continue;
            }
            *self.activity.lock() = Activity::Reading { card: task.card, since: turn.now };
            due = due.min(task.run(turn));
            if std::mem::take(&mut turn.lagging) && task.slow_period.is_none() {
                wiring.events.send(Event::Lagging { card: task.card }).ok();
            }
        }
        if std::mem::take(&mut turn.state_changed) {
            wiring.events.send(Event::StateChanged).ok();
        }
        if turn.missed > 0 {
            wiring.report.notice(Notice::MissedTicks(std::mem::take(&mut turn.missed)));
        }
        if std::mem::take(&mut turn.reported) {
            wiring.report.tick_done();
        }
        due
    }

    fn holds(&self, task: &Arc<Task>) -> bool {
        self.tasks.lock().iter().flatten().any(|held| Arc::ptr_eq(held, task))
    }
}
