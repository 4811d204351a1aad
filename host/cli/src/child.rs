//! Runs the user's command, passing on signals and its exit code.

use crate::output;
use rustix::process::{Pid, Signal, getpgrp, kill_process};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use tokio::process::Command;
use tokio::signal::unix::{self, SignalKind, signal};

/// Caught, so that our own work is finished however the command is ended.
pub struct Signals([unix::Signal; 4]);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let [terminate, hangup, interrupt, quit] =
            [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit()].map(signal);
        Ok(Self([terminate?, hangup?, interrupt?, quit?]))
    }

    pub async fn next(&mut self) -> Signal {
        let [terminate, hangup, interrupt, quit] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => Signal::TERM,
            _ = hangup.recv() => Signal::HUP,
            _ = interrupt.recv() => Signal::INT,
            _ = quit.recv() => Signal::QUIT,
        }
    }

    /// Returns the exit code as a shell would.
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
            // A terminal sends the keyboard's signals to the command itself, and a second would make many give up.
            let has_it_already = [Signal::INT, Signal::QUIT].contains(&signal) && is_in_foreground();
            if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)).filter(|_| !has_it_already) {
                kill_process(pid, signal).ok();
            }
        }
    }
}

fn is_in_foreground() -> bool {
    std::fs::File::open("/dev/tty").is_ok_and(|terminal| rustix::termios::tcgetpgrp(terminal) == Ok(getpgrp()))
}
