//! The one thread that writes to the state file. It commits all waiting changes together.

use super::database::Database;
use super::{Changes, StateTable};
use crate::Moment;
use anyhow::{Context, anyhow};
use parking_lot::{Condvar, Mutex};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

const LAZY_DELAY: Duration = Duration::from_secs(1);
/// How long after a failed write the next attempt is made, if no new change asks for one sooner.
const RETRY_DELAY: Duration = Duration::from_secs(2);
/// While writes fail, even an urgent change waits this long, so that the thread does not spin.
const MIN_RETRY_DELAY: Duration = Duration::from_millis(50);
/// How long a caller waits for the disk. A write that takes longer also shows as a problem.
const DISK_TIMEOUT: Duration = Duration::from_secs(3);
/// A write that has taken this long counts as slow, and requests stop waiting for it.
const SLOW_WRITE: Duration = Duration::from_millis(200);
const MIN_CHECK_PERIOD: Duration = Duration::from_millis(500);
const STALLED: &str = "the state's disk does not answer";

#[derive(Clone, Copy, PartialEq)]
pub enum Urgency {
    Now,
    /// Within a second. This suits what changes often, and costs little if it is lost.
    Soon,
}

/// The sequence number of a write. Writes are committed in order, so waiting for one waits for all before it.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct WriteId(u64);

pub(super) struct StateWriter {
    /// This lock is held during disk I/O, so readers take it with a timeout. Whoever needs both locks takes this first.
    database: Mutex<Database>,
    queue: Mutex<WriteQueue>,
    work_arrived: Condvar,
    work_done: Condvar,
}

#[derive(Default)]
struct WriteQueue {
    changes: Changes,
    /// When the writer is to begin. `None` while there is nothing to do.
    due: Option<Moment>,
    has_urgent_changes: bool,
    submitted: WriteId,
    last_urgent: WriteId,
    attempted: WriteId,
    saved: WriteId,
    busy_since: Option<Moment>,
    checked: Option<Moment>,
    /// Why the last write failed.
    failure: Option<String>,
    /// What is wrong with the disk, even if writes still work.
    warning: Option<String>,
    is_closed: bool,
}

impl StateWriter {
    pub fn start(database: Database) -> anyhow::Result<Arc<Self>> {
        let writer = Arc::new(Self {
            database: Mutex::new(database),
            queue: Mutex::default(),
            work_arrived: Condvar::new(),
            work_done: Condvar::new(),
        });
        let shared = writer.clone();
        std::thread::Builder::new().name("state".into()).spawn(move || shared.run())?;
        writer.check_disk();
        Ok(writer)
    }

    pub fn submit(&self, changes: Changes, urgency: Urgency) -> WriteId {
        let mut queue = self.queue.lock();
        queue.has_urgent_changes |= urgency == Urgency::Now;
        queue.changes.append(changes);
        self.schedule(&mut queue, urgency)
    }

    pub fn wait(&self, write_id: WriteId) -> anyhow::Result<()> {
        let mut queue = self.queue.lock();
        self.work_done.wait_while_for(&mut queue, |queue| queue.attempted < write_id, DISK_TIMEOUT);
        if queue.saved >= write_id {
            return Ok(());
        }
        match &queue.failure {
            Some(failure) if queue.attempted >= write_id => Err(anyhow!("{failure}")),
            _ => Err(anyhow!(STALLED)),
        }
    }

    /// As [`Database::read`], with the changes that are still waiting.
    pub fn read(&self, table: StateTable, key: Option<&str>) -> anyhow::Result<BTreeMap<String, String>> {
        let database = self.database.try_lock_for(DISK_TIMEOUT).context(STALLED)?;
        let mut records = database.read(table, key)?;
        let queue = self.queue.lock();
        let is_wanted = |other: StateTable, changed: &str| other == table && key.is_none_or(|key| key == changed);
        for (_, key, record) in queue.changes.iter().filter(|&(other, changed, _)| is_wanted(other, changed)) {
            match record {
                Some(record) => records.insert(key.into(), record.into()),
                None => records.remove(key),
            };
        }
        Ok(records)
    }

    pub fn check_disk(&self) -> WriteId {
        let mut queue = self.queue.lock();
        if queue.checked.is_none_or(|checked| Moment::now().since(checked) >= MIN_CHECK_PERIOD) {
            queue.checked = Some(Moment::now());
            self.schedule(&mut queue, Urgency::Now);
        }
        queue.last_urgent
    }

    pub fn is_about_to_finish(&self, write_id: WriteId) -> bool {
        let queue = self.queue.lock();
        queue.attempted < write_id && queue.busy_for() < SLOW_WRITE
    }

    pub fn problem(&self) -> Option<String> {
        let queue = self.queue.lock();
        let stalled = (queue.busy_for() >= DISK_TIMEOUT).then(|| STALLED.to_owned());
        let failure = queue.failure.as_ref().map(|failure| format!("the state file cannot be written: {failure}"));
        stalled.or(failure).or(queue.warning.clone())
    }

    /// Ends the thread after one last write. Closing it again does nothing.
    pub fn close(&self) -> anyhow::Result<()> {
        let mut queue = self.queue.lock();
        if queue.is_closed {
            return Ok(());
        }
        queue.is_closed = true;
        let write_id = self.schedule(&mut queue, Urgency::Now);
        drop(queue);
        self.wait(write_id)
    }

    fn schedule(&self, queue: &mut WriteQueue, urgency: Urgency) -> WriteId {
        queue.submitted.0 += 1;
        let delay = match urgency {
            Urgency::Soon => LAZY_DELAY,
            Urgency::Now if queue.failure.is_some() => MIN_RETRY_DELAY,
            Urgency::Now => Duration::ZERO,
        };
        if urgency == Urgency::Now {
            queue.last_urgent = queue.submitted;
        }
        let due = Moment::now() + delay;
        if queue.due.is_none_or(|earlier| due < earlier) {
            queue.due = Some(due);
            self.work_arrived.notify_one();
        }
        queue.submitted
    }

    fn run(&self) {
        loop {
            let mut queue = self.queue.lock();
            while let Some(wait) = queue.time_until_due() {
                self.work_arrived.wait_for(&mut queue, wait);
            }
            drop(queue);
            let was_last = self.write_waiting_changes();
            if was_last {
                return;
            }
        }
    }

    /// Returns whether this was the last write.
    fn write_waiting_changes(&self) -> bool {
        // Lock the database before emptying the queue, so that a reader always finds a change in one or the other.
        let mut database = self.database.lock();
        let mut queue = self.queue.lock();
        let mut changes = std::mem::take(&mut queue.changes);
        let is_urgent = std::mem::take(&mut queue.has_urgent_changes);
        let is_closed = queue.is_closed;
        let write_id = queue.submitted;
        queue.due = None;
        queue.busy_since = Some(Moment::now());
        drop(queue);

        let written = if changes.is_empty() { Ok(()) } else { database.write(&changes, is_urgent) };
        if is_closed {
            // Empty the log into the main file, so that a backup needs only that file.
            database.checkpoint().ok();
        }
        let checked = database.check();

        let mut queue = self.queue.lock();
        let had_problem = queue.failure.is_some() || queue.warning.is_some();
        queue.failure = written.err().map(|error| error.to_string());
        queue.warning = checked.err().map(|error| error.to_string());
        queue.busy_since = None;
        queue.attempted = write_id;
        if queue.failure.is_some() {
            changes.append(std::mem::take(&mut queue.changes));
            queue.changes = changes;
            queue.has_urgent_changes |= is_urgent;
            queue.due.get_or_insert(Moment::now() + RETRY_DELAY);
        } else {
            queue.saved = write_id;
        }
        self.work_done.notify_all();
        drop(queue);
        match self.problem() {
            Some(problem) if !had_problem => tracing::error!("{problem}; what cannot be saved waits in memory"),
            None if had_problem => tracing::info!("the state file is in order again"),
            _ => {}
        }
        is_closed
    }
}

impl WriteQueue {
    /// `None` once it is time to write.
    fn time_until_due(&self) -> Option<Duration> {
        let wait = self.due.map_or(Duration::MAX, |due| due.since(Moment::now()));
        if wait.is_zero() { None } else { Some(wait) }
    }

    fn busy_for(&self) -> Duration {
        self.busy_since.map_or(Duration::ZERO, |since| Moment::now().since(since))
    }
}
