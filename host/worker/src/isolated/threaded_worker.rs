//! One worker with concurrent calls, from the daemon's side: its connections, the health of its cards, and its end.

use super::policy::Timeouts;
use super::protocol::{DriverRequest, DriverService, SourceId};
use crate::channel::ChannelError;
use crate::client::{Connection, PendingCall, Worker};
use crate::process::Process;
use crate::service::{Message, ReplyTo};
use accelmon_core::Moment;
use accelmon_core::driver::{Card, Finding};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// A call that is kept waiting looks at the worker and its cards this often.
const CHECK_PERIOD: Duration = Duration::from_secs(1);

pub struct ThreadedWorker<Settings: Message> {
    process: Arc<Process>,
    /// It is locked only to start the service and to open connections.
    worker: Mutex<Worker<DriverService<Settings>>>,
    /// Each connection has a thread in the worker, so there are as many as there have been calls at once.
    idle_connections: Mutex<Vec<Connection<DriverService<Settings>>>>,
    /// The sources that the daemon has dropped, and that the worker still holds.
    unused_sources: Mutex<Vec<SourceId>>,
    cards: Mutex<Cards>,
    ending: OnceLock<Ending>,
    unanswered_pings: AtomicUsize,
    timeouts: Timeouts,
    pub started: Moment,
}

/// The worker is gone. [`ThreadedWorker::ending`] says why.
pub struct Ended;

#[derive(Clone)]
pub enum Ending {
    /// It crashed, stopped answering, hung in a scan, or reached none of its devices.
    Failed(String),
    /// A fresh process reaches a device that this worker does not.
    Outdated,
    /// It has no devices, or the sampler has stopped.
    Unneeded,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CardHealth {
    Up,
    /// Opening the card has failed, or is taking too long.
    Unopened,
    /// Its reads fail or hang.
    Down,
}

#[derive(Default)]
struct Cards {
    /// By key, for the cards of the last scan.
    health: BTreeMap<String, CardHealth>,
    all_down_since: Option<Moment>,
}

impl Cards {
    fn update_all_down(&mut self) {
        if self.health.values().any(|&health| health == CardHealth::Up) {
            self.all_down_since = None;
        } else {
            self.all_down_since.get_or_insert_with(Moment::now);
        }
    }
}

impl<Settings: Message> ThreadedWorker<Settings> {
    pub fn new(worker: Worker<DriverService<Settings>>, timeouts: Timeouts) -> Self {
        Self {
            process: worker.process.clone(),
            worker: Mutex::new(worker),
            idle_connections: Mutex::default(),
            unused_sources: Mutex::default(),
            cards: Mutex::default(),
            ending: OnceLock::new(),
            unanswered_pings: AtomicUsize::new(0),
            timeouts,
            started: Moment::now(),
        }
    }

    /// Loads the library. The inner error is the driver's refusal.
    pub fn load(&self, settings: &Settings, deadline: Moment) -> Result<Result<(), Finding>, Ended> {
        let greeting = self.worker.lock().try_start(settings, deadline);
        greeting.map_err(|error| match error {
            ChannelError::TimedOut => self.fail_in_scan(),
            error => self.fail_after(&error),
        })
    }

    pub fn send<R: Message>(
        &self,
        request: impl FnOnce(ReplyTo<R>) -> DriverRequest,
    ) -> Result<PendingCall<DriverService<Settings>, R>, Ended> {
        let idle = self.idle_connections.lock().pop();
        let connection = match idle {
            Some(connection) => Ok(connection),
            None => self.worker.lock().connect(),
        };
        let deadline = Moment::now() + self.timeouts.ping;
        connection.and_then(|connection| connection.send(request, deadline)).map_err(|error| self.fail_after(&error))
    }

    /// Waits for a reply until the deadline. If there is none by then, the inner error gives the call back.
    pub fn wait_until<R: Message>(
        &self,
        mut call: PendingCall<DriverService<Settings>, R>,
        deadline: Moment,
    ) -> Result<Result<R, PendingCall<DriverService<Settings>, R>>, Ended> {
        match call.wait(deadline) {
            Ok(reply) => {
                self.idle_connections.lock().push(call.into_connection());
                Ok(Ok(reply))
            }
            // A worker that is stuck in the kernel keeps its sockets open after it has been killed.
            Err(ChannelError::TimedOut) if self.ending().is_some() => Err(Ended),
            Err(ChannelError::TimedOut) => Ok(Err(call)),
            Err(error) => Err(self.fail_after(&error)),
        }
    }

    /// Waits for a reply for as long as the worker answers pings. `while_waiting` is told how long that has been.
    pub fn wait<R: Message>(
        &self,
        mut call: PendingCall<DriverService<Settings>, R>,
        mut while_waiting: impl FnMut(Duration),
    ) -> Result<R, Ended> {
        let began = Moment::now();
        // The first ping comes before the sampler would call the device unresponsive.
        let mut next_ping = began + CHECK_PERIOD;
        loop {
            call = match self.wait_until(call, Moment::now() + CHECK_PERIOD)? {
                Ok(reply) => return Ok(reply),
                Err(call) => call,
            };
            if Moment::now() >= next_ping {
                self.ping()?;
                next_ping = Moment::now() + self.timeouts.ping;
            }
            while_waiting(Moment::now().since(began));
        }
    }

    pub fn call<R: Message>(
        &self,
        request: impl FnOnce(ReplyTo<R>) -> DriverRequest,
        while_waiting: impl FnMut(Duration),
    ) -> Result<R, Ended> {
        self.wait(self.send(request)?, while_waiting)
    }

    fn ping(&self) -> Result<(), Ended> {
        self.unanswered_pings.fetch_add(1, SeqCst);
        let ping = self.send(DriverRequest::Ping)?;
        if self.wait_until(ping, Moment::now() + self.timeouts.ping)?.is_err() {
            return Err(self.fail_because("stopped answering"));
        }
        self.unanswered_pings.fetch_sub(1, SeqCst);
        Ok(())
    }

    pub fn is_responsive(&self) -> bool {
        self.unanswered_pings.load(SeqCst) == 0 && self.ending().is_none()
    }

    /// Marks a source to be dropped at the next [`close_unused_sources`](Self::close_unused_sources). It does not block.
    pub fn forget_source(&self, source: SourceId) {
        self.unused_sources.lock().push(source);
    }

    pub fn close_unused_sources(&self) -> Result<(), Ended> {
        let unused = std::mem::take(&mut *self.unused_sources.lock());
        if unused.is_empty() {
            return Ok(());
        }
        self.call(|reply| DriverRequest::Close(unused, reply), |_| ())
    }

    /// Takes the cards of a scan. A new card counts as up until it shows otherwise.
    pub fn set_cards(&self, listed: &[Card]) {
        let mut cards = self.cards.lock();
        let health_of = |card: &Card| cards.health.get(&card.key).copied().unwrap_or(CardHealth::Up);
        cards.health = listed.iter().map(|card| (card.key.clone(), health_of(card))).collect();
        cards.update_all_down();
    }

    pub fn update_health(&self, key: &str, update: impl FnOnce(CardHealth) -> CardHealth) {
        let mut cards = self.cards.lock();
        if let Some(health) = cards.health.get_mut(key) {
            *health = update(*health);
            cards.update_all_down();
        }
    }

    pub fn cards_up(&self) -> BTreeSet<String> {
        let cards = self.cards.lock();
        cards.health.iter().filter(|&(_, &health)| health == CardHealth::Up).map(|(key, _)| key.clone()).collect()
    }

    /// Ends the worker if none of its cards has been up for too long. Returns when that may next be so.
    pub fn end_if_all_down(&self) -> Moment {
        let since = self.cards.lock().all_down_since;
        let deadline = since.map_or(Moment::NEVER, |since| since + self.timeouts.all_down);
        // The cards of a frozen worker all look down too, and the ping reports that as the cause.
        if Moment::now() >= deadline && self.ping().is_ok() {
            self.fail_because("can reach none of its devices");
        }
        deadline
    }

    pub fn ending(&self) -> Option<&Ending> {
        self.ending.get()
    }

    /// Stops a worker that has done nothing wrong.
    pub fn stop(&self, ending: Ending) {
        self.end_with(|process| {
            process.stop();
            ending
        });
    }

    pub fn fail_in_scan(&self) -> Ended {
        self.fail_because("hung while looking for devices")
    }

    fn fail_because(&self, cause: &str) -> Ended {
        self.end_with(|process| Ending::Failed(process.stop_because(cause).to_string()))
    }

    fn fail_after(&self, error: &ChannelError) -> Ended {
        self.end_with(|process| Ending::Failed(process.stop_after(error).to_string()))
    }

    /// Only the first caller stops the process and names the cause. The others wait for it.
    fn end_with(&self, stop: impl FnOnce(&Process) -> Ending) -> Ended {
        self.ending.get_or_init(|| stop(&self.process));
        Ended
    }
}
