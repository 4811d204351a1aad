//! A worker with serial calls that several devices take turns at. One that stalls is left to the device that stalled it.

use super::protocol::{DriverRequest, DriverService, SourceId};
use crate::client::Worker;
use crate::service::{Message, ReplyTo};
use accelmon_core::Moment;
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// After this long in one turn, a worker is left to its caller and the others get a new one.
const STALL: Duration = Duration::from_secs(1);
const STALL_POLL: Duration = Duration::from_millis(100);

/// A worker whose library is loaded, with the sources that it holds.
pub struct LoadedWorker<Settings: Message> {
    worker: Worker<DriverService<Settings>>,
    call_timeout: Duration,
    /// A source is in use for as long as its key is alive.
    sources: Vec<(Weak<SourceKey>, SourceId)>,
}

/// The daemon's identity for a source, which lasts from one worker to the next.
pub struct SourceKey;

impl<Settings: Message> LoadedWorker<Settings> {
    pub fn new(worker: Worker<DriverService<Settings>>, call_timeout: Duration) -> Self {
        Self { worker, call_timeout, sources: Vec::new() }
    }

    pub fn call<R: Message>(&mut self, request: impl FnOnce(ReplyTo<R>) -> DriverRequest) -> anyhow::Result<R> {
        self.worker.call(request, self.call_timeout)
    }

    pub fn source_id(&self, key: &Arc<SourceKey>) -> Option<SourceId> {
        self.sources.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(key)).map(|&(_, id)| id)
    }

    pub fn remember_source(&mut self, key: &Arc<SourceKey>, id: SourceId) {
        self.sources.push((Arc::downgrade(key), id));
    }

    pub fn close_unused_sources(&mut self) -> anyhow::Result<()> {
        let unused = self.sources.extract_if(.., |(key, _)| key.strong_count() == 0);
        let unused: Vec<_> = unused.map(|(_, id)| id).collect();
        if unused.is_empty() { Ok(()) } else { self.call(|reply| DriverRequest::Close(unused, reply)) }
    }

    pub fn stop(&self) {
        self.worker.stop();
    }
}

pub struct SharedWorker<Settings: Message> {
    current: Mutex<Arc<WorkerSlot<Settings>>>,
}

struct WorkerSlot<Settings: Message> {
    /// It is locked for the whole of a turn.
    worker: Mutex<Option<LoadedWorker<Settings>>>,
    busy_since: Mutex<Option<Moment>>,
}

impl<Settings: Message> WorkerSlot<Settings> {
    fn empty() -> Arc<Self> {
        Arc::new(Self { worker: Mutex::new(None), busy_since: Mutex::new(None) })
    }

    fn has_stalled(&self) -> bool {
        let busy_since = *self.busy_since.lock();
        busy_since.is_some_and(|since| Moment::now() >= since + STALL)
    }
}

impl<Settings: Message> SharedWorker<Settings> {
    pub fn new() -> Self {
        Self { current: Mutex::new(WorkerSlot::empty()) }
    }

    /// Waits for a turn at the worker, which `start` makes if there is none. An error from `work` ends the worker.
    pub fn take_turn<T>(
        &self,
        start: impl FnOnce() -> anyhow::Result<LoadedWorker<Settings>>,
        work: impl FnOnce(&mut LoadedWorker<Settings>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        loop {
            let slot = self.current.lock().clone();
            let turn = slot.worker.try_lock_for(STALL_POLL);
            let mut current = self.current.lock();
            if !Arc::ptr_eq(&current, &slot) {
                continue;
            }
            let Some(mut turn) = turn else {
                if slot.has_stalled() {
                    *current = WorkerSlot::empty();
                }
                continue;
            };
            drop(current);

            let mut worker = match turn.take() {
                Some(worker) => worker,
                None => start()?,
            };
            *slot.busy_since.lock() = Some(Moment::now());
            let outcome = work(&mut worker);
            *slot.busy_since.lock() = None;
            // A worker that holds no source is not kept, so a node that gains nothing from the library pays nothing.
            if outcome.is_ok() && !worker.sources.is_empty() {
                *turn = Some(worker);
            }
            return outcome;
        }
    }

    /// Ends the worker once any turn in progress is over, so that the next turn meets a freshly loaded library.
    pub fn restart(&self) {
        *self.current.lock() = WorkerSlot::empty();
    }
}
