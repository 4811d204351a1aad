//! One feed worker from the daemon's side: passes its messages on, and notices when it stops answering.

use super::census::Census;
use super::{Order, Patience, Update};
use crate::Worker;
use crate::channel::Fault;
use accelmon_core::Moment;
use accelmon_core::feed::{Notice, Report};
use rustix::event::{PollFd, PollFlags};
use serde::Serialize;

/// Why a session cannot go on.
pub enum Failure {
    Channel(Fault),
    /// Continues "the worker ...".
    Conduct(&'static str),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Channel(fault)
    }
}

pub struct Session {
    pub worker: Worker,
    pub census: Census,
    patience: Patience,
    heard: Moment,
    pinged: Option<Moment>,
    scanning: Option<Moment>,
    all_down: Option<Moment>,
}

impl Session {
    pub fn start(role: &str, settings: &impl Serialize, patience: &Patience) -> anyhow::Result<Self> {
        let mut worker = Worker::start(role)?;
        let now = Moment::now();
        worker.sender.send(settings, now + patience.scan).map_err(|fault| worker.explain(fault))?;
        let census = Census::default();
        let patience = patience.clone();
        Ok(Self { worker, census, patience, heard: now, pinged: None, scanning: Some(now), all_down: None })
    }

    pub fn readable(&self) -> PollFd<'_> {
        PollFd::new(&self.worker.receiver, PollFlags::IN)
    }

    pub fn order(&mut self, orders: impl IntoIterator<Item = Order>) -> Result<(), Fault> {
        orders.into_iter().try_for_each(|order| self.worker.sender.queue(&order))?;
        self.worker.sender.flush(Moment::now() + self.patience.silence)
    }

    /// Takes in what has arrived, and replays it into `report`. Returns when to call again if nothing more does.
    pub fn attend(&mut self, report: &dyn Report) -> Result<Moment, Failure> {
        // Taken before reading, so that a pause of the daemon's own is not held against the worker.
        let now = Moment::now();
        self.worker.receiver.fill()?;
        while let Some(update) = self.worker.receiver.take()? {
            self.heard = now;
            self.pinged = None;
            match update {
                Update::Readings(device, at, readings) => report.readings(device, at, &readings),
                Update::TickDone => report.tick_done(),
                Update::Notice(notice) => {
                    self.note(&notice, now);
                    report.notice(notice);
                }
                Update::Scanning => self.scanning = Some(now),
                Update::Pong => {}
            }
        }
        self.check_deadlines(now)
    }

    fn note(&mut self, notice: &Notice, now: Moment) {
        self.census.hear(notice);
        if matches!(notice, Notice::Findings(_)) {
            self.scanning = None;
        }
        let all_down = self.census.discovered && self.census.up().is_empty();
        self.all_down = all_down.then(|| self.all_down.unwrap_or(now));
    }

    fn check_deadlines(&mut self, now: Moment) -> Result<Moment, Failure> {
        let Patience { silence, scan, all_down, .. } = self.patience;
        if self.pinged.is_none() && now >= self.heard + silence {
            self.pinged = Some(now);
            self.order([Order::Ping])?;
        }
        let mut next = self.pinged.unwrap_or(self.heard) + silence;
        for (since, limit, cause) in [
            (self.pinged, silence, "stopped answering"),
            (self.scanning, scan, "hung while looking for devices"),
            (self.all_down, all_down, "can reach none of its devices"),
        ] {
            let deadline = since.map_or(Moment::NEVER, |since| since + limit);
            if now >= deadline {
                return Err(Failure::Conduct(cause));
            }
            next = next.min(deadline);
        }
        Ok(next)
    }

    /// Stops the worker, and says why.
    pub fn fail(&self, failure: Failure) -> anyhow::Error {
        match failure {
            Failure::Channel(fault) => self.worker.explain(fault),
            Failure::Conduct(cause) => self.worker.dismiss(cause),
        }
    }
}
