//! Gets a sink's bytes to their destination in order, through outages and restarts. Each sink has its own thread.
//!
//! It also makes a guest's requests to its endpoints, which share their keys and their client with outputs.

mod batch;
mod credential;
pub mod endpoint;
pub mod file;
mod http;
mod keys;
mod losses;
pub mod output;
mod program;
mod sender;
mod socket;
mod spool;

pub use batch::EncodedBatch;
pub use http::agent_config;
pub use keys::DestinationKeys;

use accelmon_core::text::printable;
use anyhow::Context;
use losses::BatchCount;
use output::Destination;
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use spool::{DropCause, Spool};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Dropped batches are logged at most this often. Those dropped in between are added up for the next line.
const DROP_LOG_PERIOD: Duration = Duration::from_secs(10);

/// The `dropped` counts last across restarts. The other counts begin at zero when the daemon starts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DeliveryStatus {
    pub destination: String,
    pub sent_batches: u64,
    pub sent_samples: u64,
    /// Attempts that did not succeed, whether or not they are made again.
    pub failed_attempts: u64,
    /// Refused for good, damaged, or pushed out of a full spool or disk.
    pub dropped_batches: u64,
    pub dropped_samples: u64,
    pub backlog_batches: u64,
    pub backlog_bytes: u64,
    /// Whether the last attempt failed.
    pub failing: bool,
    pub last_error: Option<String>,
}

/// One sink's spool and the thread that empties it. It is kept when the sink is reloaded.
///
/// Dropping it ends the thread, and leaves the spool on disk.
pub struct SinkSender(Arc<SenderShared>);

/// What the handle and its thread both use.
struct SenderShared {
    name: String,
    folder: PathBuf,
    /// This lock is held during disk I/O, so `status` must not take it. `None` until the folder has been listed.
    spool: Mutex<Option<Spool>>,
    /// This lock is never held during I/O, not even for logging. Whoever needs both locks takes `spool` first.
    state: Mutex<SenderState>,
    changed: Condvar,
}

#[derive(Default)]
struct SenderState {
    /// `None` while no version of the sink is loaded.
    destination: Option<Destination>,
    /// Counts the times that the destination was set. A change makes the thread retry at once.
    revision: u64,
    is_closed: bool,
    spool_limit: u64,
    is_all_on_disk: bool,
    is_spooling_failing: bool,
    status: DeliveryStatus,
    unlogged_drops: BTreeMap<DropCause, BatchCount>,
    drops_logged_at: Option<Instant>,
}

impl SinkSender {
    /// Does no I/O. Nothing is sent until [`SinkSender::set_destination`].
    pub fn start(name: &str, folder: PathBuf) -> std::io::Result<Self> {
        let shared = Arc::new(SenderShared {
            name: name.into(),
            folder,
            spool: Mutex::default(),
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let handle = Self(shared.clone());
        std::thread::Builder::new().name("delivery".into()).spawn(move || sender::run(&shared))?;
        Ok(handle)
    }

    /// Sets the destination, also for the batches that are already spooled.
    ///
    /// Returns the revision that [`SinkSender::suspend`] takes.
    pub fn set_destination(&self, destination: Destination, spool_limit: u64) -> u64 {
        let mut state = self.0.state.lock();
        state.status.destination = destination.shown();
        state.destination = Some(destination);
        state.spool_limit = spool_limit;
        state.revision += 1;
        self.0.changed.notify_all();
        state.revision
    }

    /// Stops sending, unless a later version of the sink has taken over.
    pub fn suspend(&self, revision: u64) {
        let mut state = self.0.state.lock();
        if state.revision == revision {
            state.destination = None;
        }
    }

    /// Adds batches to the spool. This waits for the disk, but never for the receiver.
    ///
    /// After an error, none of the batches has been queued.
    pub fn submit(&self, batches: &[EncodedBatch]) -> anyhow::Result<()> {
        let limit = self.0.state.lock().spool_limit;
        let push_all = |spool: &mut Spool| {
            // Each push also stores what earlier ones have left in memory, so the last outcome stands for all.
            let mut stored = Ok(());
            for batch in batches {
                stored = spool.push(batch, limit);
            }
            stored
        };
        let stored = self.0.with_spool(push_all)?;
        let mut state = self.0.state.lock();
        let was_failing = state.is_spooling_failing;
        state.is_spooling_failing = stored.is_err();
        drop(state);
        if let Err(error) = stored {
            let message = format!("cannot spool to disk: {error:#}");
            if !was_failing {
                tracing::warn!("sink {} {}; batches wait in memory", self.0.name, printable(&message));
            }
            let mut state = self.0.state.lock();
            // The receiver's refusal is the cause of the backlog, so it stays the error that is shown.
            if !state.status.failing {
                state.status.last_error = Some(message);
            }
        }
        Ok(())
    }

    /// Whether every queued batch is on disk, and so would survive a restart.
    pub fn is_all_on_disk(&self) -> bool {
        self.0.state.lock().is_all_on_disk
    }

    /// Call before stopping. Waits until the backlog is delivered or an attempt fails, then writes the rest to disk.
    pub fn finish(&self, deadline: Instant) {
        let is_busy = |state: &mut SenderState| state.status.backlog_batches > 0 && !state.status.failing;
        let mut state = self.0.state.lock();
        self.0.changed.wait_while_until(&mut state, is_busy, deadline);
        drop(state);
        self.0.with_spool(Spool::store_remaining).ok();
        self.0.log_drops(Duration::ZERO);
    }

    pub fn status(&self) -> DeliveryStatus {
        self.0.state.lock().status.clone()
    }
}

impl Drop for SinkSender {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.changed.notify_all();
    }
}

impl SenderShared {
    /// Runs `work` on the spool, and then copies the spool's counts into the status, where reading them needs no I/O.
    fn with_spool<T>(&self, work: impl FnOnce(&mut Spool) -> T) -> anyhow::Result<T> {
        let mut spool_guard = self.spool.lock();
        let spool = match &mut *spool_guard {
            Some(spool) => spool,
            unopened => unopened.insert(Spool::open(&self.folder).context("cannot list the spool")?),
        };
        let outcome = work(spool);
        let mut state = self.state.lock();
        state.is_all_on_disk = spool.is_all_on_disk();
        state.status.backlog_batches = spool.backlog_batches();
        state.status.backlog_bytes = spool.backlog_bytes();
        state.status.dropped_batches = spool.dropped().batches;
        state.status.dropped_samples = spool.dropped().samples;
        for (cause, count) in spool.take_new_drops() {
            *state.unlogged_drops.entry(cause).or_default() += count;
        }
        drop(state);
        drop(spool_guard);
        self.changed.notify_all();
        self.log_drops(DROP_LOG_PERIOD);
        Ok(outcome)
    }

    fn log_drops(&self, min_interval: Duration) {
        let mut state = self.state.lock();
        if state.unlogged_drops.is_empty() || state.drops_logged_at.is_some_and(|at| at.elapsed() < min_interval) {
            return;
        }
        state.drops_logged_at = Some(Instant::now());
        let drops = std::mem::take(&mut state.unlogged_drops);
        drop(state);
        for (cause, BatchCount { batches, samples }) in drops {
            tracing::warn!("sink {} dropped {samples} samples in {batches} batches: {cause}", self.name);
        }
    }
}
