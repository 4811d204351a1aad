//! A sink's thread: sends the oldest parcel, and decides when to try the next.

use super::output::Destination;
use super::parcel::ReadError;
use super::request::Poster;
use super::spool::{DropCause, REPLY_FILE};
use super::{DROP_LOG_PERIOD, Shared, State};
use accelmon_core::backoff::Backoff;
use accelmon_core::text::printable;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

/// A receiver may ask for a longer pause than this, but does not get it.
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
const MAX_WAIT: Duration = Duration::from_secs(3600);
/// A receiver that refuses everything by mistake shortens the backlog by only one batch in this time.
const FINAL_REFUSAL_PAUSE: Duration = Duration::from_secs(1);

/// Why a parcel was not delivered.
pub struct Refusal {
    /// Safe to show to anybody.
    pub message: String,
    /// Set if the parcel is given up.
    pub drop_cause: Option<DropCause>,
    pub wait: Option<Duration>,
    /// The receiver's own words, which may quote a secret.
    pub reply: Vec<u8>,
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self { message: format!("{error:#}"), drop_cause: None, wait: None, reply: Vec::new() }
    }
}

impl From<ReadError> for Refusal {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Failed(error) => anyhow::anyhow!("cannot read a spooled batch: {error}").into(),
            ReadError::Damaged => {
                Self { drop_cause: Some(DropCause::Damaged), ..anyhow::anyhow!("a spooled batch is damaged").into() }
            }
        }
    }
}

pub(super) fn run(shared: &Shared) {
    let mut poster = Poster::default();
    let mut backoff = RETRY;
    let mut backlog_at_last_pause = u64::MAX;
    // Listing the spool shows what an earlier daemon has left. If that fails, each push tries again.
    if let Err(error) = shared.with_spool(|_| ()) {
        shared.note_failure(format!("{error:#}"));
    }
    while let Some((destination, revision)) = shared.wait_for_work() {
        match shared.attempt(&mut poster, &destination) {
            Err(Refusal { drop_cause: None, wait, .. }) => {
                backlog_at_last_pause = u64::MAX;
                shared.pause(revision, backoff.next_delay().max(wait.unwrap_or_default().min(MAX_WAIT)));
            }
            Err(Refusal { drop_cause: Some(DropCause::Refused), .. }) => {
                // Batches that came during a pause earn none, or old ones could keep the new from ever being sent.
                let backlog = shared.state.lock().status.backlog_batches;
                if backlog < backlog_at_last_pause {
                    backlog_at_last_pause = backlog;
                    shared.pause(revision, FINAL_REFUSAL_PAUSE);
                }
            }
            _ => {
                backlog_at_last_pause = u64::MAX;
                backoff.reset();
            }
        }
    }
    shared.log_drops(Duration::ZERO);
}

impl Shared {
    /// The destination with its revision, or `None` once the courier is dropped.
    fn wait_for_work(&self) -> Option<(Destination, u64)> {
        loop {
            self.log_drops(DROP_LOG_PERIOD);
            let mut state = self.state.lock();
            match &state.destination {
                _ if state.is_closed => return None,
                Some(destination) if state.status.backlog_batches > 0 => {
                    return Some((destination.clone(), state.revision));
                }
                _ if state.unlogged_drops.is_empty() => self.changed.wait(&mut state),
                _ => _ = self.changed.wait_for(&mut state, DROP_LOG_PERIOD),
            }
        }
    }

    fn pause(&self, revision: u64, length: Duration) {
        let is_unchanged = |state: &mut State| !state.is_closed && state.revision == revision;
        self.changed.wait_while_for(&mut self.state.lock(), is_unchanged, length);
    }

    fn attempt(&self, poster: &mut Poster, destination: &Destination) -> Result<(), Refusal> {
        let Some((ticket, parcel)) = self.with_spool(|spool| spool.take_oldest())? else { return Ok(()) };
        let outcome = parcel.map_err(Refusal::from).and_then(|parcel| match destination {
            Destination::Http(endpoint) => poster.post(endpoint, &parcel),
            Destination::File(file) => Ok(file.append(&parcel)?),
        });
        self.with_spool(|spool| match outcome.as_ref().map_err(|refusal| refusal.drop_cause) {
            Ok(()) => spool.delivered(&ticket),
            Err(Some(cause)) => spool.give_up(&ticket, cause),
            Err(None) => spool.keep(&ticket),
        })?;
        match &outcome {
            Ok(()) => self.note_success(ticket.samples),
            Err(refusal) => self.note_failure(refusal.message.clone() + &self.save_reply(&refusal.reply)),
        }
        outcome
    }

    /// Puts the reply where only the daemon's user can read it, and returns the words that point there.
    fn save_reply(&self, reply: &[u8]) -> String {
        if reply.is_empty() {
            return String::new();
        }
        let path = self.folder.join(REPLY_FILE);
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
        let saved = file.and_then(|mut file| writeln!(file, "{}", printable(String::from_utf8_lossy(reply).trim())));
        saved.map(|()| format!("; its reply is in {}", path.display())).unwrap_or_default()
    }

    fn note_success(&self, samples: u64) {
        let mut state = self.state.lock();
        state.status.sent_batches += 1;
        state.status.sent_samples += samples;
        let was_failing = std::mem::replace(&mut state.status.failing, false);
        drop(state);
        if was_failing {
            tracing::info!("sink {} delivers again", self.name);
        }
    }

    fn note_failure(&self, message: String) {
        let mut state = self.state.lock();
        let is_repeated = state.status.failing && state.status.last_error.as_ref() == Some(&message);
        state.status.failing = true;
        state.status.failed_attempts += 1;
        state.status.last_error = Some(message.clone());
        drop(state);
        self.changed.notify_all();
        if !is_repeated {
            tracing::warn!("sink {} cannot deliver: {}", self.name, printable(&message));
        }
    }
}
