//! The daemon's end of a worker: requests, replies, and the explanation when there is no reply.

use crate::channel::{Channel, ChannelError};
use crate::process::Process;
use crate::service::{Message, ReplyTo, Role, Service};
use accelmon_core::Moment;
use anyhow::Context;
use serde::Serialize;
use std::marker::PhantomData;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

/// A running worker. Any error ends it, and so does dropping it.
pub struct Worker<S: Service> {
    pub(crate) process: Arc<Process>,
    connection: Connection<S>,
}

/// Kills a worker when dropped, even while another thread waits for its reply.
pub struct KillSwitch(Arc<Process>);

impl Drop for KillSwitch {
    fn drop(&mut self) {
        self.0.kill();
    }
}

impl<S: Service> Worker<S> {
    /// Starts the process, which then waits for [`start`](Self::start).
    pub fn spawn(role: Role<S>) -> anyhow::Result<Self> {
        let spawn = || {
            let (ours, theirs) = UnixStream::pair()?;
            let process = Process::start(role.name, theirs.into())?;
            anyhow::Ok(Self { process, connection: Connection::new(Channel::new(ours.into())) })
        };
        spawn().with_context(|| format!("cannot start a {} worker", role.name))
    }

    /// Starts the service. Call it once, before any request. The outer error means that the worker failed.
    pub fn start(&mut self, start: &S::Start, timeout: Duration) -> anyhow::Result<Result<S::Hello, S::Refusal>> {
        let greeting = self.try_start(start, Moment::now() + timeout);
        greeting.map_err(|error| self.explain(error, timeout))
    }

    pub(crate) fn try_start(
        &mut self,
        start: &S::Start,
        deadline: Moment,
    ) -> Result<Result<S::Hello, S::Refusal>, ChannelError> {
        self.connection.exchange(start, deadline)
    }

    /// Sends the request that `request` makes, and waits for its reply. The worker's handler must be serial.
    pub fn call<R: Message>(
        &mut self,
        request: impl FnOnce(ReplyTo<R>) -> S::Request,
        timeout: Duration,
    ) -> anyhow::Result<R> {
        let reply = self.connection.exchange(&request(ReplyTo::new()), Moment::now() + timeout);
        reply.map_err(|error| self.explain(error, timeout))
    }

    /// Opens a connection to a worker whose handler is concurrent.
    pub(crate) fn connect(&self) -> Result<Connection<S>, ChannelError> {
        self.connection.channel.connect().map(Connection::new)
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn kill_switch(&self) -> KillSwitch {
        KillSwitch(self.process.clone())
    }

    /// Kills the worker and waits briefly, so that what it held is free. Returns false if it had to be abandoned.
    pub fn stop(&self) -> bool {
        self.process.stop()
    }

    fn explain(&self, error: ChannelError, timeout: Duration) -> anyhow::Error {
        match error {
            ChannelError::TimedOut => self.process.stop_because(&format!("timed out after {timeout:?}")),
            error => self.process.stop_after(&error),
        }
    }
}

impl<S: Service> Drop for Worker<S> {
    fn drop(&mut self) {
        self.process.kill();
    }
}

/// A channel to a worker, with no request in flight.
pub(crate) struct Connection<S> {
    channel: Channel,
    service: PhantomData<fn(S)>,
}

/// A connection on which a reply of type `R` is due.
pub(crate) struct PendingCall<S, R> {
    connection: Connection<S>,
    reply: PhantomData<fn(R)>,
}

impl<S: Service> Connection<S> {
    fn new(channel: Channel) -> Self {
        Self { channel, service: PhantomData }
    }

    fn exchange<R: Message>(&mut self, message: &impl Serialize, deadline: Moment) -> Result<R, ChannelError> {
        self.channel.send(message, deadline)?;
        self.channel.receive(deadline)
    }

    pub fn send<R: Message>(
        mut self,
        request: impl FnOnce(ReplyTo<R>) -> S::Request,
        deadline: Moment,
    ) -> Result<PendingCall<S, R>, ChannelError> {
        self.channel.send(&request(ReplyTo::new()), deadline)?;
        Ok(PendingCall { connection: self, reply: PhantomData })
    }
}

impl<S, R: Message> PendingCall<S, R> {
    /// After a timeout the reply is still due, and can be waited for again.
    pub fn wait(&mut self, deadline: Moment) -> Result<R, ChannelError> {
        self.connection.channel.receive(deadline)
    }

    /// Call it only once the reply has come.
    pub fn into_connection(self) -> Connection<S> {
        self.connection
    }
}
