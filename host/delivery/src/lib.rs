//! Gets a sink's bytes to their destination in order, through outages and restarts. Each sink has its own thread.

pub mod file;
mod losses;
pub mod output;
mod parcel;
mod request;
mod sender;
mod spool;

pub use parcel::Parcel;
pub use request::agent_config;

use accelmon_core::text::printable;
use anyhow::Context;
use losses::Count;
use output::Destination;
use parking_lot::{Condvar, Mutex};
use serde::{Deserialize, Serialize};
use spool::{DropCause, Spool};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Drops that come sooner after a line in the log are added up for the next one.
const DROP_LOG_PERIOD: Duration = Duration::from_secs(10);

/// Drops are counted across restarts, and the rest since the daemon started.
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

/// It outlives reloads of its sink. Dropping it ends the thread, and leaves the spool on disk.
pub struct Courier(Arc<Shared>);

struct Shared {
    name: String,
    folder: PathBuf,
    /// Held over I/O, so no reader takes it. `None` until the folder has been listed.
    spool: Mutex<Option<Spool>>,
    /// Never held over I/O, the log included. It is taken after `spool`.
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// `None` while no version of the sink is loaded.
    destination: Option<Destination>,
    /// Rises when the destination is set, which ends a pause.
    revision: u64,
    is_closed: bool,
    spool_limit: u64,
    is_all_on_disk: bool,
    is_spooling_failing: bool,
    status: DeliveryStatus,
    unlogged_drops: BTreeMap<DropCause, Count>,
    drops_logged_at: Option<Instant>,
}

impl Courier {
    /// Does no I/O. Nothing is sent until [`Courier::direct`].
    pub fn start(name: &str, folder: PathBuf) -> std::io::Result<Self> {
        let shared = Arc::new(Shared {
            name: name.into(),
            folder,
            spool: Mutex::default(),
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let courier = Self(shared.clone());
        std::thread::Builder::new().name("delivery".into()).spawn(move || sender::run(&shared))?;
        Ok(courier)
    }

    /// What is waiting goes to the new destination too. Returns the revision that [`Courier::suspend`] takes.
    pub fn direct(&self, destination: Destination, spool_limit: u64) -> u64 {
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

    /// Waits for the disk, but never for the receiver. After an error none of the parcels has been taken.
    pub fn submit(&self, parcels: &[Parcel]) -> anyhow::Result<()> {
        let limit = self.0.state.lock().spool_limit;
        let push_all = |spool: &mut Spool| {
            // Each push also stores what earlier ones have left in memory, so the last outcome stands for all.
            let mut stored = Ok(());
            for parcel in parcels {
                stored = spool.push(parcel, limit);
            }
            stored
        };
        let stored = self.0.with_spool(push_all)?;
        let was_failing = std::mem::replace(&mut self.0.state.lock().is_spooling_failing, stored.is_err());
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

    /// Whether all that waits would outlast the daemon.
    pub fn is_all_on_disk(&self) -> bool {
        self.0.state.lock().is_all_on_disk
    }

    /// Before a stop: waits until all is delivered or that is seen to fail, and then for the disk.
    pub fn finish(&self, deadline: Instant) {
        let is_busy = |state: &mut State| state.status.backlog_batches > 0 && !state.status.failing;
        self.0.changed.wait_while_until(&mut self.0.state.lock(), is_busy, deadline);
        self.0.with_spool(Spool::store_remaining).ok();
        self.0.log_drops(Duration::ZERO);
    }

    pub fn status(&self) -> DeliveryStatus {
        self.0.state.lock().status.clone()
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.changed.notify_all();
    }
}

impl Shared {
    /// Works on the spool, and then copies what readers need to know of it.
    fn with_spool<T>(&self, work: impl FnOnce(&mut Spool) -> T) -> anyhow::Result<T> {
        let mut held = self.spool.lock();
        let spool = match &mut *held {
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
        drop(held);
        self.changed.notify_all();
        self.log_drops(DROP_LOG_PERIOD);
        Ok(outcome)
    }

    fn log_drops(&self, least_gap: Duration) {
        let mut state = self.state.lock();
        if state.unlogged_drops.is_empty() || state.drops_logged_at.is_some_and(|at| at.elapsed() < least_gap) {
            return;
        }
        state.drops_logged_at = Some(Instant::now());
        let drops = std::mem::take(&mut state.unlogged_drops);
        drop(state);
        for (cause, Count { batches, samples }) in drops {
            tracing::warn!("sink {} dropped {samples} samples in {batches} batches: {cause}", self.name);
        }
    }
}
