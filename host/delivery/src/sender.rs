//! A sink's thread: sends the oldest batch, and decides when to try the next.

use super::batch::ReadError;
use super::output::Destination;
use super::spool::{DropCause, REPLY_FILE};
use super::{DROP_LOG_PERIOD, SenderShared, SenderState};
use accelmon_core::backoff::Backoff;
use accelmon_core::text::printable;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

/// How much of a refusal is saved for the operator.
pub const MAX_REPLY_BYTES: usize = 4096;
const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));
/// The longest `Retry-After` that is honoured.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// The pause after a batch is refused for good, so that a misconfigured receiver cannot empty the backlog at once.
const FINAL_REFUSAL_PAUSE: Duration = Duration::from_secs(1);

/// Why a batch was not delivered.
pub struct DeliveryError {
    /// Holds no secret, so any user may see it.
    pub message: String,
    /// Set if the batch is given up.
    pub drop_cause: Option<DropCause>,
    pub retry_after: Option<Duration>,
    /// The body of the receiver's reply, which may quote a secret.
    pub reply: Vec<u8>,
}

impl DeliveryError {
    /// An error that gives the batch up.
    pub fn refused(error: anyhow::Error) -> Self {
        Self { drop_cause: Some(DropCause::Refused), ..error.into() }
    }
}

impl From<anyhow::Error> for DeliveryError {
    fn from(error: anyhow::Error) -> Self {
        Self { message: format!("{error:#}"), drop_cause: None, retry_after: None, reply: Vec::new() }
    }
}

impl From<ReadError> for DeliveryError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Failed(error) => anyhow::anyhow!("cannot read a spooled batch: {error}").into(),
            ReadError::Damaged => {
                Self { drop_cause: Some(DropCause::Damaged), ..anyhow::anyhow!("a spooled batch is damaged").into() }
            }
        }
    }
}

pub(super) fn run(shared: &SenderShared) {
    let mut backoff = RETRY;
    let mut backlog_at_last_pause = u64::MAX;
    // Listing the spool shows what an earlier daemon has left. If that fails, each push tries again.
    if let Err(error) = shared.with_spool(|_| ()) {
        shared.record_failure(format!("{error:#}"));
    }
    while let Some((destination, revision)) = shared.wait_for_work() {
        match shared.send_oldest(&destination) {
            Err(DeliveryError { drop_cause: None, retry_after, .. }) => {
                backlog_at_last_pause = u64::MAX;
                let requested = retry_after.unwrap_or_default().min(MAX_RETRY_AFTER);
                shared.pause(revision, backoff.next_delay().max(requested));
            }
            Err(DeliveryError { drop_cause: Some(DropCause::Refused), .. }) => {
                // Pause only while the backlog shrinks. Otherwise batches could arrive faster than the refused ones
                // are dropped, and the new ones would never be sent.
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

impl SenderShared {
    /// Waits until there is a batch and a destination. Returns that with its revision, or `None` when the thread must end.
    fn wait_for_work(&self) -> Option<(Destination, u64)> {
        loop {
            self.log_drops(DROP_LOG_PERIOD);
            let mut state = self.state.lock();
            if state.is_closed {
                return None;
            }
            if let Some(destination) = &state.destination
                && state.status.backlog_batches > 0
            {
                return Some((destination.clone(), state.revision));
            }
            if state.unlogged_drops.is_empty() {
                self.changed.wait(&mut state);
            } else {
                self.changed.wait_for(&mut state, DROP_LOG_PERIOD);
            }
        }
    }

    /// Sleeps for `length`, or until the destination is set again or the thread must end.
    fn pause(&self, revision: u64, length: Duration) {
        let is_unchanged = |state: &mut SenderState| !state.is_closed && state.revision == revision;
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, is_unchanged, length);
    }

    fn send_oldest(&self, destination: &Destination) -> Result<(), DeliveryError> {
        let Some((entry, batch)) = self.with_spool(|spool| spool.take_oldest())? else { return Ok(()) };
        let outcome = batch.map_err(DeliveryError::from).and_then(|batch| match destination {
            Destination::Http(server) => server.post(&batch),
            Destination::Socket(socket) => socket.send(&batch.body),
            Destination::Program(program) => program.feed(&batch.body),
            Destination::File(file) => Ok(file.append(&batch)?),
        });
        self.with_spool(|spool| match outcome.as_ref().map_err(|error| error.drop_cause) {
            Ok(()) => spool.delivered(&entry),
            Err(Some(cause)) => spool.give_up(&entry, cause),
            Err(None) => spool.keep(&entry),
        })?;
        match &outcome {
            Ok(()) => self.record_success(entry.samples),
            Err(error) => self.record_failure(error.message.clone() + &self.save_reply(&error.reply)),
        }
        outcome
    }

    /// Puts the reply where only the daemon's user can read it, and returns a clause for the error that names the file.
    fn save_reply(&self, reply: &[u8]) -> String {
        if reply.is_empty() {
            return String::new();
        }
        let path = self.folder.join(REPLY_FILE);
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
        let saved = file.and_then(|mut file| writeln!(file, "{}", printable(String::from_utf8_lossy(reply).trim())));
        saved.map(|()| format!("; its reply is in {}", path.display())).unwrap_or_default()
    }

    fn record_success(&self, samples: u64) {
        let mut state = self.state.lock();
        state.status.sent_batches += 1;
        state.status.sent_samples += samples;
        let was_failing = state.status.failing;
        state.status.failing = false;
        drop(state);
        if was_failing {
            tracing::info!("sink {} delivers again", self.name);
        }
    }

    fn record_failure(&self, message: String) {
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
