//! A worker's process: started, killed, and always reaped.

use crate::channel::ChannelError;
use crate::output::{self, LastLines};
use accelmon_core::Moment;
use anyhow::{Context, anyhow, ensure};
use parking_lot::{Condvar, Mutex};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

/// A worker that outlives SIGKILL by this long is stuck in the kernel, and counts as abandoned.
pub const KILL_GRACE: Duration = Duration::from_secs(2);
/// The cap is for each role, so that a wedged vendor driver does not stop plugins from compiling.
pub const MAX_ABANDONED: usize = 4;

static UNREAPED: Mutex<Vec<Arc<Process>>> = Mutex::new(Vec::new());

pub struct Process {
    role: String,
    pid: Pid,
    state: Mutex<ProcessState>,
    changed: Condvar,
}

#[derive(Default)]
struct ProcessState {
    killed: Option<Moment>,
    reaped: bool,
    status: Option<ExitStatus>,
    last_lines: LastLines,
    output_ended: bool,
}

/// How many workers of this role could not be killed, and are still there.
pub fn abandoned(role: &str) -> usize {
    let unreaped = UNREAPED.lock();
    unreaped.iter().filter(|process| process.role == role && process.is_abandoned()).count()
}

/// Whether a worker of any other role is still there.
pub fn has_workers_other_than(role: &str) -> bool {
    UNREAPED.lock().iter().any(|process| process.role != role)
}

/// The worker gets `socket` as its standard input.
pub fn worker_command(role: &str, socket: OwnedFd) -> Command {
    // This path still names the running binary after an upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("accelmon").args(["worker", role]).stdin(socket);
    command
}

impl Process {
    pub fn start(role: &str, socket: OwnedFd) -> anyhow::Result<Arc<Self>> {
        ensure!(
            abandoned(role) < MAX_ABANDONED,
            "{MAX_ABANDONED} earlier ones are stuck in the kernel and cannot be killed; the node may need a reboot"
        );
        let (printed, output) = io::pipe()?;
        let mut command = worker_command(role, socket);
        command.stdout(output.try_clone()?).stderr(output);
        // In a group of its own it misses the terminal's Ctrl-C, and what it starts can be killed with it.
        command.process_group(0);

        // The parent-death signal fires when the thread that spawned ends, so that thread stays to reap.
        let role = role.to_owned();
        let (started, outcome) = mpsc::channel();
        thread::Builder::new().name("worker-reaper".into()).spawn(move || {
            let spawned = command.spawn();
            drop(command);
            match spawned {
                Ok(child) => {
                    let process = Self::register(role, Pid::from_child(&child));
                    started.send(Ok(process.clone())).ok();
                    process.reap(child);
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        let process = outcome.recv()?.context("cannot run /proc/self/exe")?;

        let observed = process.clone();
        let forwarder = thread::Builder::new().name("worker-output".into()).spawn(move || {
            output::forward(&observed.role, printed, |line| observed.state.lock().last_lines.push(line));
            observed.state.lock().output_ended = true;
            observed.changed.notify_all();
        });
        forwarder.inspect_err(|_| process.kill())?;
        Ok(process)
    }

    fn register(role: String, pid: Pid) -> Arc<Self> {
        let process = Arc::new(Self { role, pid, state: Mutex::default(), changed: Condvar::new() });
        UNREAPED.lock().push(process.clone());
        process
    }

    fn reap(self: &Arc<Self>, mut child: Child) {
        // Until it is reaped its id cannot be reused, so killing its group cannot hit another process.
        retry_on_intr(|| waitid(WaitId::Pid(self.pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)).ok();
        self.kill();
        UNREAPED.lock().retain(|other| !Arc::ptr_eq(other, self));
        let mut state = self.state.lock();
        state.status = child.wait().ok();
        state.reaped = true;
        self.changed.notify_all();
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid().unsigned_abs()
    }

    fn is_abandoned(&self) -> bool {
        let state = self.state.lock();
        state.killed.is_some_and(|killed| Moment::now() >= killed + KILL_GRACE)
    }

    /// Sends the signal, and does not wait.
    pub fn kill(&self) {
        let mut state = self.state.lock();
        if !state.reaped {
            kill_process_group(self.pid, Signal::KILL).ok();
            state.killed.get_or_insert_with(Moment::now);
        }
    }

    /// Kills the process and waits briefly. Returns false if it had to be abandoned.
    pub fn stop(&self) -> bool {
        self.kill();
        let has_ended = self.wait().is_some();
        if !has_ended {
            tracing::warn!("{} worker {} cannot be killed, and is abandoned", self.role, self.pid());
        }
        has_ended
    }

    /// Stops the process after an error in its channel, and says what happened.
    pub fn stop_after(&self, error: &ChannelError) -> anyhow::Error {
        let status = if matches!(error, ChannelError::Closed) { self.wait() } else { None };
        self.stop_because(&status.map_or_else(|| error.to_string(), describe))
    }

    /// Stops the process, and words the error. `cause` continues "the worker ...".
    pub fn stop_because(&self, cause: &str) -> anyhow::Error {
        let stuck = if self.stop() { "" } else { ", and cannot be killed" };
        let last_lines = self.state.lock().last_lines.joined();
        let output = last_lines.map(|lines| format!("; its last output: {lines}"));
        anyhow!("the {} worker {cause}{stuck}{}", self.role, output.unwrap_or_default())
    }

    /// Waits a little for the process to end, and for the last of its output. Returns how it ended, if it has.
    fn wait(&self) -> Option<ExitStatus> {
        let mut state = self.state.lock();
        self.changed.wait_while_for(&mut state, |state| !(state.reaped && state.output_ended), KILL_GRACE);
        state.status
    }
}

fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exited with code {code}"),
        None if status.signal() == Some(libc::SIGKILL) => format!("was ended by {status}, perhaps for lack of memory"),
        None => format!("was ended by {status}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_with_too_many_unkillable_workers_gets_no_more() {
        let pretend = |killed| Process::register("wedged".into(), Pid::INIT).state.lock().killed = killed;
        pretend(None);
        pretend(Some(Moment::NEVER));
        (0..MAX_ABANDONED).for_each(|_| pretend(Some(Moment::DAWN)));
        assert_eq!((abandoned("wedged"), abandoned("another")), (MAX_ABANDONED, 0));
        let refusal = Process::start("wedged", io::pipe().unwrap().0.into()).err().unwrap();
        assert!(refusal.to_string().contains("cannot be killed"), "{refusal}");
    }
}
