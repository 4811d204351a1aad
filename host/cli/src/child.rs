//! Runs the user's command, passing on signals and its exit code.

use crate::output;
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use tokio::process::Command;
use tokio::signal::unix::{self, SignalKind, signal};

/// Catches the signals that would end this process, so that it can still finish its own work, such as stopping a job.
pub struct Signals {
    terminate: unix::Signal,
    hangup: unix::Signal,
    interrupt: unix::Signal,
    quit: unix::Signal,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
            interrupt: signal(SignalKind::interrupt())?,
            quit: signal(SignalKind::quit())?,
        })
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.terminate.recv() => Signal::TERM,
            _ = self.hangup.recv() => Signal::HUP,
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.quit.recv() => Signal::QUIT,
        }
    }

    /// Runs a command and forwards the signals to it. Returns its exit code as a shell would.
    pub async fn run(&mut self, command: &[OsString], variables: &[(&str, String)]) -> u8 {
        self.try_run(command, variables).await.unwrap_or_else(|error| {
            output::note(&format!("accelmon: cannot run {:?}: {error}", command[0]));
            if error.kind() == ErrorKind::NotFound { 127 } else { 126 }
        })
    }

    async fn try_run(&mut self, command: &[OsString], variables: &[(&str, String)]) -> io::Result<u8> {
        let mut child = Command::new(&command[0]).args(&command[1..]).envs(variables.iter().cloned()).spawn()?;
        loop {
            let signal = tokio::select! {
                status = child.wait() => {
                    return status.map(|status| status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8);
                }
                signal = self.next() => signal,
            };
            // A terminal sends Ctrl-C to the command as well. Many programs skip their clean-up on a second signal,
            // so it is not forwarded.
            let has_it_already = [Signal::INT, Signal::QUIT].contains(&signal) && is_in_foreground();
            if !has_it_already && let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
                kill_process(pid, signal).ok();
            }
        }
    }
}

fn is_in_foreground() -> bool {
    std::fs::File::open("/dev/tty").is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}
