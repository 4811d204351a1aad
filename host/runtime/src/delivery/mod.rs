//! Gets a sink's bytes to their destination in order, through outages and restarts. Each sink has its own thread.

pub mod file;
pub mod output;
mod request;
mod spool;

pub use spool::Parcel;

pub use request::agent_config;

use crate::plugin::RETRY;
use crate::text::printable;
use output::Destination;
use parking_lot::{Condvar, Mutex};
use request::Poster;
use serde::{Deserialize, Serialize};
use spool::{Spool, Ticket};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A receiver may ask for a longer pause than this, but does not get it.
const MAX_WAIT: Duration = Duration::from_secs(3600);

/// Counts since the daemon started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DeliveryStatus {
    pub destination: String,
    pub sent_batches: u64,
    pub sent_samples: u64,
    /// Attempts that did not succeed, whether or not they are made again.
    pub failed_attempts: u64,
    /// Refused for good, or pushed out of a full spool.
    pub dropped_batches: u64,
    pub dropped_samples: u64,
    pub backlog_batches: u64,
    pub backlog_bytes: u64,
    /// Whether the last attempt failed.
    pub failing: bool,
    pub last_error: Option<String>,
}

/// Why a parcel was not delivered.
struct Refusal {
    message: String,
    is_final: bool,
    wait: Option<Duration>,
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self { message: format!("{error:#}"), is_final: false, wait: None }
    }
}

/// It outlives reloads of its sink. Dropping it ends the thread, and leaves the spool on disk.
pub struct Courier(Arc<Shared>);

struct Shared {
    name: String,
    folder: PathBuf,
    desk: Mutex<Desk>,
    changed: Condvar,
}

struct Desk {
    /// `None` once the courier is dropped.
    destination: Option<Destination>,
    /// Rises when the destination is set, which ends a pause.
    revision: u64,
    spool: Spool,
    spool_limit: u64,
    status: DeliveryStatus,
}

impl Courier {
    pub fn start(name: &str, folder: PathBuf, destination: Destination, spool_limit: u64) -> std::io::Result<Self> {
        let (spool, status) = (Spool::open(&folder), DeliveryStatus::default());
        let desk = Mutex::new(Desk { destination: Some(destination), revision: 0, spool, spool_limit, status });
        let shared = Arc::new(Shared { name: name.into(), folder, desk, changed: Condvar::new() });
        let courier = Self(shared.clone());
        std::thread::Builder::new().name("delivery".into()).spawn(move || shared.deliver())?;
        Ok(courier)
    }

    /// What is waiting goes to the new destination too.
    pub fn redirect(&self, destination: Destination, spool_limit: u64) {
        let mut desk = self.0.desk.lock();
        (desk.destination, desk.spool_limit) = (Some(destination), spool_limit);
        desk.revision += 1;
        self.0.changed.notify_all();
    }

    /// Waits for the disk, but never for the receiver. Calls must not overlap.
    pub fn submit(&self, parcel: Parcel) {
        let number = self.0.desk.lock().spool.take_number();
        let (ticket, stored) = Ticket::store(&self.0.folder, number, parcel);
        let desk = &mut *self.0.desk.lock();
        match stored {
            Err(error) => desk.status.last_error = Some(format!("cannot spool to disk: {error:#}")),
            Ok(()) if !desk.spool.is_all_on_disk() => desk.spool.move_to_disk(&self.0.folder),
            Ok(()) => {}
        }
        desk.spool.push(ticket, desk.spool_limit).iter().for_each(|dropped| desk.status.note_dropped(dropped));
        self.0.changed.notify_all();
    }

    /// Whether all that waits would outlast the daemon.
    pub fn is_all_on_disk(&self) -> bool {
        self.0.desk.lock().spool.is_all_on_disk()
    }

    /// Waits until all is delivered, or that is seen to fail.
    pub fn wait_until_empty(&self, deadline: Instant) {
        let busy = |desk: &mut Desk| desk.spool.backlog().0 > 0 && !desk.status.failing;
        self.0.changed.wait_while_until(&mut self.0.desk.lock(), busy, deadline);
    }

    pub fn status(&self) -> DeliveryStatus {
        let desk = self.0.desk.lock();
        let ((backlog_batches, backlog_bytes), destination) =
            (desk.spool.backlog(), desk.destination.iter().map(Destination::shown).collect());
        DeliveryStatus { destination, backlog_batches, backlog_bytes, ..desk.status.clone() }
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        self.0.desk.lock().destination = None;
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn deliver(&self) {
        let (mut poster, mut backoff) = (Poster::default(), RETRY);
        loop {
            let mut desk = self.desk.lock();
            self.changed.wait_while(&mut desk, |desk| desk.destination.is_some() && desk.spool.backlog().0 == 0);
            let (Some(destination), Some(ticket)) = (desk.destination.clone(), desk.spool.oldest()) else { return };
            let revision = desk.revision;
            drop(desk);

            let outcome = match (ticket.load(), &destination) {
                (Err(error), _) => {
                    Err(Refusal { is_final: true, ..error.context("a spooled batch is damaged").into() })
                }
                (Ok(parcel), Destination::Http(endpoint)) => poster.post(endpoint, &parcel),
                (Ok(parcel), Destination::File(file)) => file.append(&parcel).map_err(Refusal::from),
            };
            let mut desk = self.desk.lock();
            self.note(&mut desk, &ticket, &outcome);
            self.changed.notify_all();
            match outcome {
                Err(Refusal { is_final: false, wait, .. }) => {
                    let pause = backoff.next_delay().max(wait.unwrap_or_default().min(MAX_WAIT));
                    self.changed.wait_while_for(
                        &mut desk,
                        |desk| desk.destination.is_some() && desk.revision == revision,
                        pause,
                    );
                }
                _ => backoff.reset(),
            }
        }
    }

    fn note(&self, Desk { spool, status, .. }: &mut Desk, ticket: &Ticket, outcome: &Result<(), Refusal>) {
        let was_failing = std::mem::replace(&mut status.failing, outcome.is_err());
        let Err(refusal) = outcome else {
            if spool.remove(ticket.number).is_none() {
                // It was counted as dropped while it was on its way.
                status.dropped_batches -= 1;
                status.dropped_samples -= ticket.samples;
            }
            status.sent_batches += 1;
            status.sent_samples += ticket.samples;
            if was_failing {
                tracing::info!("sink {} delivers again", self.name);
            }
            return;
        };
        if !was_failing {
            tracing::warn!("sink {} cannot deliver: {}", self.name, printable(&refusal.message));
        }
        status.failed_attempts += 1;
        status.last_error = Some(refusal.message.clone());
        refusal.is_final.then(|| spool.remove(ticket.number)).flatten().inspect(|dropped| status.note_dropped(dropped));
    }
}

impl DeliveryStatus {
    fn note_dropped(&mut self, ticket: &Ticket) {
        self.dropped_batches += 1;
        self.dropped_samples += ticket.samples;
    }
}
