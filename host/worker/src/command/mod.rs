//! Runs a site's programs. Each run has a worker of its own, the keeper, which starts the program and outlives
//! everything that it starts.
//!
//! Other workers are killed, and die with the daemon. A keeper is only hung up on, since it must clean up first.

mod captured;
mod descendants;
mod keeper;
mod program;

pub use captured::Captured;
pub use keeper::KeeperRole;
pub use program::{CommandLine, ProgramPolicy};

use crate::channel::{Channel, ChannelError};
use crate::process::{KILL_GRACE, MAX_ABANDONED, worker_command};
use accelmon_core::Moment;
use anyhow::{Context, anyhow, bail, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::time::Duration;

/// Keepers that still wait for a process that they cannot kill. They hold no thread of ours.
static ABANDONED: Mutex<Vec<(CommandLine, Child)>> = Mutex::new(Vec::new());

/// What a program that ended by itself has left.
#[derive(Debug, Serialize, Deserialize)]
pub struct CommandOutput {
    pub exit_code: u8,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Whether the end of either stream is missing.
    pub truncated: bool,
}

/// One run of a command, which has not started yet.
pub struct CommandRun {
    command: CommandLine,
    ours: UnixStream,
    theirs: UnixStream,
}

/// Ends a run when dropped, even while another thread waits for it.
pub struct HangUp(UnixStream);

impl Drop for HangUp {
    fn drop(&mut self) {
        // The other direction stays open, since its closing shows that the keeper has ended.
        self.0.shutdown(Shutdown::Write).ok();
    }
}

impl CommandRun {
    pub fn new(command: &CommandLine) -> anyhow::Result<Self> {
        let (ours, theirs) = UnixStream::pair().context("cannot start it")?;
        Ok(Self { command: command.clone(), ours, theirs })
    }

    pub fn hang_up_on_drop(&self) -> anyhow::Result<HangUp> {
        self.ours.try_clone().map(HangUp).context("cannot start it")
    }

    /// Runs the program, and returns once it and its children are gone or abandoned. No error quotes an argument.
    pub fn run(self, input: &[u8], timeout: Duration) -> anyhow::Result<CommandOutput> {
        let deadline = Moment::now() + timeout;
        ensure!(
            count_abandoned(&self.command) < MAX_ABANDONED,
            "{MAX_ABANDONED} earlier runs are stuck in the kernel or cannot be killed, so no more are started"
        );
        let hang_up = self.hang_up_on_drop()?;
        let mut keeper = start_keeper(self.theirs)?;
        let mut channel = Channel::new(self.ours.into());
        let sent = channel.send(&(&self.command, input), deadline);
        let reply = sent.and_then(|()| channel.receive::<keeper::Reply>(deadline));
        drop(hang_up);
        if wait_until_closed(&mut channel) {
            keeper.wait().ok();
        } else {
            tracing::warn!("a run of {} cannot be killed, and is abandoned", self.command.program().display());
            ABANDONED.lock().push((self.command, keeper));
        }
        match reply {
            Ok(outcome) => outcome.map_err(|cause| anyhow!(cause)),
            Err(ChannelError::TimedOut) => Err(timed_out(timeout)),
            Err(error) => bail!("its worker {error}"),
        }
    }
}

/// The error for anything outside the daemon that takes too long.
pub fn timed_out(timeout: Duration) -> anyhow::Error {
    anyhow!("it did not finish within its timeout of {timeout:?}")
}

fn start_keeper(socket: UnixStream) -> anyhow::Result<Child> {
    let mut command = worker_command(keeper::ROLE_NAME, OwnedFd::from(socket));
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().context("cannot start its worker")
}

/// Returns false if the keeper is still there after the time that killing may take.
fn wait_until_closed(channel: &mut Channel) -> bool {
    let deadline = Moment::now() + KILL_GRACE;
    loop {
        // A reply that comes after the deadline is skipped.
        if let Err(error) = channel.receive::<keeper::Reply>(deadline) {
            return matches!(error, ChannelError::Closed);
        }
    }
}

/// Each command line has its own count, so that one that is stuck stops no other, and a reload does not reset it.
fn count_abandoned(command: &CommandLine) -> usize {
    let mut abandoned = ABANDONED.lock();
    abandoned.retain_mut(|(_, keeper)| matches!(keeper.try_wait(), Ok(None)));
    abandoned.iter().filter(|(other, _)| other == command).count()
}
