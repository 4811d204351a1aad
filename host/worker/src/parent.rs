//! A worker's end of its channel.

use crate::channel::{self, Fault, Receiver, Sender};
use accelmon_core::Moment;
use anyhow::{Context, anyhow, ensure};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, fstat};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit};
use serde::{Serialize, de::DeserializeOwned};
use std::ffi::CString;
use std::fs::File;
use std::os::fd::AsFd;

/// Serves the one request of a [`call`](crate::call).
pub fn answer<Req: DeserializeOwned, Resp: Serialize>(handler: impl FnOnce(Req) -> Resp) -> anyhow::Result<()> {
    let mut parent = Parent::connect()?;
    let request = parent.receive()?.context("the daemon sent no request")?;
    parent.send(&handler(request))
}

/// The daemon, as a worker sees it.
pub struct Parent {
    pub(crate) sender: Sender,
    pub(crate) receiver: Receiver,
}

impl Parent {
    /// Makes this process a worker. Call it once, on the main thread, before loading any library.
    pub fn connect() -> anyhow::Result<Self> {
        let socket = std::io::stdin().as_fd().try_clone_to_owned()?;
        let is_socket = FileType::from_raw_mode(fstat(&socket)?.st_mode) == FileType::Socket;
        ensure!(is_socket, "workers are started by accelmon itself, not by hand");
        // The channel is now on a descriptor that no library knows of and no program inherits.
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;

        set_parent_process_death_signal(Some(Signal::KILL))?;
        let hung_up = channel::wait(&mut [PollFd::new(&socket, PollFlags::HUP)], Moment::DAWN).is_ok();
        ensure!(!hung_up, "the daemon ended before its worker had started");

        // A library that crashes at every start would fill the disk.
        setrlimit(Resource::Core, Rlimit { current: Some(0), ..getrlimit(Resource::Core) })?;

        // `top` would otherwise show "exe".
        let role = std::env::args().nth(2).unwrap_or_default();
        rustix::thread::set_name(&CString::new(format!("accelmon-{role}"))?)?;
        let (sender, receiver) = channel::split(socket);
        Ok(Self { sender, receiver })
    }

    /// Waits for the next request. `None` once the daemon is done with this worker.
    pub fn receive<Req: DeserializeOwned>(&mut self) -> anyhow::Result<Option<Req>> {
        next_request(&mut self.receiver)
    }

    pub fn send(&mut self, response: &impl Serialize) -> anyhow::Result<()> {
        self.sender.send(response, Moment::NEVER).map_err(|fault| anyhow!("cannot answer the daemon: {fault}"))
    }
}

pub(crate) fn next_request<Req: DeserializeOwned>(receiver: &mut Receiver) -> anyhow::Result<Option<Req>> {
    match receiver.receive(Moment::NEVER) {
        Ok(request) => Ok(Some(request)),
        Err(Fault::Closed) => Ok(None),
        Err(fault) => Err(anyhow!("cannot hear the daemon: {fault}")),
    }
}
