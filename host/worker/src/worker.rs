//! The daemon's end of a worker: requests, responses, and the explanation when there is none.

use crate::channel::{self, Fault, Receiver, Sender};
use crate::process::{self, Process};
use accelmon_core::Moment;
use anyhow::{Context, anyhow};
use serde::{Serialize, de::DeserializeOwned};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

/// Has a fresh worker [`answer`](crate::answer) one request. Blocks.
pub fn call<Req: Serialize, Resp: DeserializeOwned>(
    role: &str,
    request: &Req,
    deadline: Duration,
) -> anyhow::Result<Resp> {
    let mut worker = Worker::start(role)?;
    let response = worker.request(request, deadline)?;
    worker.stop();
    Ok(response)
}

/// A running worker, whose other end is a [`Parent`](crate::Parent). Any error ends it, and so does dropping it.
pub struct Worker {
    process: Arc<Process>,
    pub(crate) sender: Sender,
    pub(crate) receiver: Receiver,
}

/// Kills a worker when dropped, even while another thread waits for its answer.
pub struct KillSwitch(Arc<Process>);

impl Drop for KillSwitch {
    fn drop(&mut self) {
        self.0.kill();
    }
}

impl Worker {
    pub fn start(role: &str) -> anyhow::Result<Self> {
        let start = || {
            let (ours, theirs) = UnixStream::pair()?;
            let (sender, receiver) = channel::split(ours.into());
            anyhow::Ok(Self { process: Process::start(role, theirs.into())?, sender, receiver })
        };
        start().with_context(|| format!("cannot start a {role} worker"))
    }

    pub fn pid(&self) -> u32 {
        self.process.pid.as_raw_pid().unsigned_abs()
    }

    pub fn kill_switch(&self) -> KillSwitch {
        KillSwitch(self.process.clone())
    }

    pub fn request<Resp: DeserializeOwned>(
        &mut self,
        request: &impl Serialize,
        deadline: Duration,
    ) -> anyhow::Result<Resp> {
        let until = Moment::now() + deadline;
        let response = self.sender.send(request, until).and_then(|()| self.receiver.receive(until));
        response.map_err(|fault| match fault {
            Fault::TimedOut => self.dismiss(&format!("timed out after {deadline:?}")),
            fault => self.explain(fault),
        })
    }

    /// Kills it and waits briefly, so that what it held is free. Returns false if it had to be abandoned.
    pub fn stop(&self) -> bool {
        self.process.kill();
        let ended = self.process.wait().is_some();
        if !ended {
            tracing::warn!("{} worker {} cannot be killed, and is abandoned", self.process.role, self.pid());
        }
        ended
    }

    /// Stops it after a fault in its channel, and says what happened.
    pub(crate) fn explain(&self, fault: Fault) -> anyhow::Error {
        let status = if matches!(fault, Fault::Closed) { self.process.wait() } else { None };
        self.dismiss(&status.map_or_else(|| fault.to_string(), process::describe))
    }

    /// Stops it, and words the error. `cause` continues "the worker ...".
    pub(crate) fn dismiss(&self, cause: &str) -> anyhow::Error {
        let stuck = if self.stop() { "" } else { ", and cannot be killed" };
        let output = self.process.last_output().map(|lines| format!("; its last output: {lines}"));
        anyhow!("the {} worker {cause}{stuck}{}", self.process.role, output.unwrap_or_default())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.kill();
    }
}
