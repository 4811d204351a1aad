//! The worker's side: becomes a worker, starts its service, and answers requests.

use crate::channel::{self, Channel, ChannelError};
use crate::service::{Handler, Message, Reply, Role, Service};
use accelmon_core::Moment;
use anyhow::{Context, anyhow, ensure};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, fstat};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit};
use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};

/// Code that `accelmon worker ROLE` can run, whatever its service. Tables of workers hold these.
pub trait Runnable: Sync {
    fn has_name(&self, name: &str) -> bool;

    /// Makes this process a worker, and serves until the daemon is done. Call it once, on the main thread.
    fn run(&self) -> anyhow::Result<()>;
}

impl<S: Service> Runnable for Role<S> {
    fn has_name(&self, name: &str) -> bool {
        self.name == name
    }

    fn run(&self) -> anyhow::Result<()> {
        let socket = become_worker()?;
        die_with_daemon(&socket)?;
        let mut channel = Channel::new(socket);
        let start = receive(&mut channel)?.context("the daemon did not start the service")?;
        let (greeting, handler) = match (self.start)(start) {
            Ok((hello, handler)) => (Ok(hello), Some(handler)),
            Err(refusal) => (Err(refusal), None),
        };
        channel.send(&greeting, Moment::NEVER).map_err(cannot_answer)?;
        match handler {
            None => Ok(()),
            Some(Handler::Serial(handle)) => serve(channel, handle),
            Some(Handler::Concurrent(handle)) => {
                while let Some(connection) = channel.accept()? {
                    let handle = handle.clone();
                    // An error closes the connection, which is how the daemon learns of it.
                    std::thread::Builder::new().spawn(move || serve(connection, &*handle))?;
                }
                Ok(())
            }
        }
    }
}

/// The one serve loop. It returns when the daemon closes the channel.
fn serve<Request: Message>(mut channel: Channel, mut handle: impl FnMut(Request) -> Reply) -> anyhow::Result<()> {
    while let Some(request) = receive(&mut channel)? {
        let Reply(encoded) = handle(request);
        channel.send_encoded(&encoded?, Moment::NEVER).map_err(cannot_answer)?;
    }
    Ok(())
}

/// Returns the socket to the daemon.
pub fn become_worker() -> anyhow::Result<OwnedFd> {
    let socket = std::io::stdin().as_fd().try_clone_to_owned()?;
    let is_socket = FileType::from_raw_mode(fstat(&socket)?.st_mode) == FileType::Socket;
    ensure!(is_socket, "workers are started by accelmon itself, not by hand");
    // Replacing stdin leaves the channel on a descriptor that no library knows of and no program inherits.
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;

    // A library that crashes at every start would fill the disk with core dumps.
    setrlimit(Resource::Core, Rlimit { current: Some(0), ..getrlimit(Resource::Core) })?;

    // Without a name, `top` would show the worker as "exe".
    let role = std::env::args().nth(2).unwrap_or_default();
    rustix::thread::set_name(&CString::new(format!("accelmon-{role}"))?)?;
    Ok(socket)
}

fn die_with_daemon(socket: &OwnedFd) -> anyhow::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let hung_up = channel::wait(&mut [PollFd::new(socket, PollFlags::HUP)], Moment::DAWN).is_ok();
    ensure!(!hung_up, "the daemon ended before its worker had started");
    Ok(())
}

/// Returns `None` once the daemon has closed the channel.
fn receive<T: Message>(channel: &mut Channel) -> anyhow::Result<Option<T>> {
    match channel.receive(Moment::NEVER) {
        Ok(message) => Ok(Some(message)),
        Err(ChannelError::Closed) => Ok(None),
        Err(error) => Err(anyhow!("cannot hear the daemon: {error}")),
    }
}

fn cannot_answer(error: ChannelError) -> anyhow::Error {
    anyhow!("cannot answer the daemon: {error}")
}
