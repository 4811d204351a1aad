//! Carries the node's commands to the supervisor, which sleeps in `poll`.

use accelmon_core::feed::Command;
use parking_lot::Mutex;
use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd};
use std::os::fd::OwnedFd;

pub struct Mailbox {
    /// `None` once closed.
    commands: Mutex<Option<Vec<Command>>>,
    bell: OwnedFd,
}

impl Mailbox {
    pub fn new() -> std::io::Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { commands: Mutex::new(Some(Vec::new())), bell })
    }

    pub fn post(&self, command: Command) {
        if let Some(commands) = &mut *self.commands.lock() {
            commands.push(command);
        }
        self.ring();
    }

    pub fn close(&self) {
        *self.commands.lock() = None;
        self.ring();
    }

    /// Empties it. `None` once it is closed.
    pub fn collect(&self) -> Option<Vec<Command>> {
        rustix::io::read(&self.bell, &mut [0; 8]).ok();
        self.commands.lock().as_mut().map(std::mem::take)
    }

    pub fn bell(&self) -> PollFd<'_> {
        PollFd::new(&self.bell, PollFlags::IN)
    }

    fn ring(&self) {
        rustix::io::write(&self.bell, &1u64.to_ne_bytes()).ok();
    }
}
