//! A driver whose library takes one call at a time. Devices share a worker, and one that hangs or crashes it is set aside.
//!
//! Such a library fills its table of cards once, so every scan runs in a fresh worker, and its result is kept for as long
//! as nothing casts doubt on it.

use super::hosted;
use super::policy::{IsolatedDriver, Reopen, SerialCalls, Timeouts};
use super::protocol::{DriverRequest, OpenError, OpenedDevice, OpenedSource, ReadRequest, ReadResult, SourceOrigin};
use super::shared_worker::{LoadedWorker, SharedWorker, SourceKey};
use crate::client::Worker;
use accelmon_core::backoff::Backoff;
use accelmon_core::driver::{Card, Driver, Finding, FindingLevel, OpenDevice, Outage, Readings, Scan, Source};
use accelmon_core::{Absence, FieldId, Moment};
use anyhow::{Context, anyhow, ensure};
use parking_lot::{Condvar, Mutex};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub struct SerialDriver<D: IsolatedDriver> {
    settings: D::Settings,
    workers: Arc<Workers<D>>,
    listing: Mutex<Listing>,
    /// By key, for each card that has been tried before.
    reopen_schedules: Mutex<HashMap<String, ReopenSchedule>>,
}

/// The last scan.
struct Listing {
    cards: Vec<Card>,
    findings: Vec<Finding>,
    /// The scan had a problem, or a card has failed to open, so it is made again with backoff.
    needs_rescan: bool,
    next_scan: Moment,
    backoff: Backoff,
}

struct ReopenSchedule {
    /// Until then every scan may try, so that a card is not taken for lost just after its reset has ended.
    eager_until: Moment,
    next_try: Moment,
    backoff: Backoff,
}

impl ReopenSchedule {
    /// Returns whether the card may be tried now, and if so schedules the try after that.
    fn take_try(&mut self, now: Moment) -> bool {
        let is_due = now >= self.next_try;
        if is_due && now >= self.eager_until {
            self.next_try = now + self.backoff.next_delay();
        }
        is_due
    }
}

impl<D: IsolatedDriver> SerialDriver<D> {
    pub fn new(settings: D::Settings, calls: SerialCalls, timeouts: Timeouts) -> Self {
        let listing = Listing {
            cards: Vec::new(),
            findings: Vec::new(),
            needs_rescan: true,
            next_scan: Moment::DAWN,
            backoff: timeouts.search.clone(),
        };
        let workers = Workers {
            calls,
            timeouts,
            located: Mutex::new(None),
            shared: SharedWorker::new(),
            slow: SharedWorker::new(),
            is_closed: Mutex::new(false),
            closing: Condvar::new(),
        };
        Self { settings, workers: Arc::new(workers), listing: Mutex::new(listing), reopen_schedules: Mutex::default() }
    }

    fn scan_in_fresh_worker(&self) -> Result<Scan, Vec<Finding>> {
        let settings = D::locate(&self.settings)?;
        *self.workers.located.lock() = Some(settings.clone());
        let explain = |error: anyhow::Error| vec![D::explain_failure(&settings, format!("{error:#}"))];
        let loaded = self.workers.try_start(self.workers.calls.fresh_role).map_err(explain)?;
        let mut worker = loaded.map_err(|finding| vec![finding])?;
        let scan = worker.call(DriverRequest::Scan);
        worker.stop();
        scan.map_err(explain)
    }

    /// Opens a card for a library that never takes back a device that it has seen fail.
    fn open_or_probe(&self, card: &Card, eagerly_for: Duration) -> anyhow::Result<Vec<OpenDevice>> {
        let workers = &self.workers;
        let now = Moment::now();
        let backoff = workers.timeouts.probe.clone();
        let new_schedule = ReopenSchedule { eager_until: now + eagerly_for, next_try: now, backoff };
        let mut schedules = self.reopen_schedules.lock();
        let Some(schedule) = schedules.get_mut(&card.key) else {
            schedules.insert(card.key.clone(), new_schedule);
            drop(schedules);
            return Ok(workers.call_with_retry(&card.key, |worker| workers.open(worker, card))??);
        };
        ensure!(schedule.take_try(now), "it was tried a moment ago");
        drop(schedules);

        let devices = workers.call_in_fresh_worker(|worker| workers.open(worker, card))??;
        workers.restart();
        self.reopen_schedules.lock().insert(card.key.clone(), new_schedule);
        Ok(devices)
    }
}

impl<D: IsolatedDriver> Driver for SerialDriver<D> {
    fn scan(&self) -> Scan {
        let mut listing = self.listing.lock();
        if !listing.needs_rescan {
            listing.backoff.reset();
        } else if Moment::now() >= listing.next_scan {
            match self.scan_in_fresh_worker() {
                Ok(scan) => {
                    if scan.cards != listing.cards {
                        self.workers.restart();
                    }
                    listing.needs_rescan = scan.findings.iter().any(|finding| finding.level != FindingLevel::Ok);
                    listing.cards = scan.cards;
                    listing.findings = scan.findings;
                }
                // A scan that fails says nothing of the cards, so they stay listed.
                Err(findings) => listing.findings = findings,
            }
            listing.next_scan = Moment::now() + listing.backoff.next_delay();
        }
        Scan::new(listing.cards.clone(), listing.findings.clone())
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let workers = &self.workers;
        let Reopen::InFreshWorker { eagerly_for } = workers.calls.reopen else {
            return Ok(workers.call_shared(|worker| workers.open(worker, card))??);
        };
        let opened = self.open_or_probe(card, eagerly_for);
        if opened.is_err() {
            self.listing.lock().needs_rescan = true;
        }
        opened
    }

    fn close(&self) {
        *self.workers.is_closed.lock() = true;
        self.workers.closing.notify_all();
        self.workers.restart();
    }
}

/// The workers of one driver, which its sources share.
struct Workers<D: IsolatedDriver> {
    calls: SerialCalls,
    timeouts: Timeouts,
    /// The settings with which the last scan found the library.
    located: Mutex<Option<D::Settings>>,
    shared: SharedWorker<D::Settings>,
    /// It is used only if the driver names a role for slow sources.
    slow: SharedWorker<D::Settings>,
    is_closed: Mutex<bool>,
    closing: Condvar,
}

impl<D: IsolatedDriver> Workers<D> {
    /// The inner error is the driver's refusal.
    fn try_start(&self, role: &'static str) -> anyhow::Result<Result<LoadedWorker<D::Settings>, Finding>> {
        let is_closed = *self.is_closed.lock();
        ensure!(!is_closed, "the driver has stopped");
        let located = self.located.lock().clone();
        let settings = located.context("the library has not been found")?;
        let mut worker = Worker::spawn(hosted::role::<D>(role))?;
        let loaded = worker.start(&settings, self.timeouts.start)?;
        Ok(loaded.map(|()| LoadedWorker::new(worker, self.timeouts.call)))
    }

    fn start(&self, role: &'static str) -> anyhow::Result<LoadedWorker<D::Settings>> {
        self.try_start(role)?.map_err(|finding| anyhow!(finding.message))
    }

    fn restart(&self) {
        self.shared.restart();
        self.slow.restart();
    }

    fn call_shared<T>(
        &self,
        work: impl FnOnce(&mut LoadedWorker<D::Settings>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.shared.take_turn(|| self.start(D::ROLE), work)
    }

    fn call_in_fresh_worker<T>(
        &self,
        work: impl FnOnce(&mut LoadedWorker<D::Settings>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut worker = self.start(self.calls.fresh_role)?;
        let outcome = work(&mut worker);
        worker.stop();
        outcome
    }

    /// Tries the shared worker once, and after that only fresh workers that serve nobody else, until one answers.
    ///
    /// The sampler shows the device as unresponsive meanwhile. This fails only once the driver is closed.
    fn call_with_retry<T>(
        &self,
        card_key: &str,
        work: impl Fn(&mut LoadedWorker<D::Settings>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let mut backoff = self.timeouts.restart.clone();
        let mut outcome = self.call_shared(&work);
        while let Err(error) = outcome {
            let mut is_closed = self.is_closed.lock();
            ensure!(!*is_closed, "the driver has stopped");
            let delay = backoff.next_delay();
            tracing::warn!("{card_key} is set aside: {error:#}; trying again in {delay:?}");
            self.closing.wait_while_for(&mut is_closed, |is_closed| !*is_closed, delay);
            drop(is_closed);
            outcome = self.call_in_fresh_worker(&work);
        }
        outcome
    }

    /// The outer error is the worker's, and the inner one the driver's.
    fn open(
        self: &Arc<Self>,
        worker: &mut LoadedWorker<D::Settings>,
        card: &Card,
    ) -> anyhow::Result<Result<Vec<OpenDevice>, OpenError>> {
        worker.close_unused_sources()?;
        let opened = worker.call(|reply| DriverRequest::Open(card.clone(), reply))?;
        let with_proxies = |(device_position, device): (usize, OpenedDevice)| {
            device.with_proxies(|source_position, mut opened| {
                let key = Arc::new(SourceKey);
                worker.remember_source(&key, opened.id);
                let position = (device_position, source_position);
                let origin = SourceOrigin { card: card.clone(), position, snapshot: opened.snapshot.take() };
                Box::new(MovableSourceProxy { workers: self.clone(), key, origin, opened, outage: None })
            })
        };
        Ok(opened.map(|devices| devices.into_iter().enumerate().map(with_proxies).collect()))
    }
}

/// The daemon's stand-in for a source. Any worker can read it, after making it again from its origin.
struct MovableSourceProxy<D: IsolatedDriver> {
    workers: Arc<Workers<D>>,
    key: Arc<SourceKey>,
    origin: SourceOrigin,
    opened: OpenedSource,
    outage: Option<Outage>,
}

impl<D: IsolatedDriver> MovableSourceProxy<D> {
    fn read_in(&self, worker: &mut LoadedWorker<D::Settings>, wanted: &[FieldId]) -> anyhow::Result<ReadResult> {
        let source = match worker.source_id(&self.key) {
            Some(id) => id,
            None => {
                worker.close_unused_sources()?;
                let id = match worker.call(|reply| DriverRequest::Restore(self.origin.clone(), reply))? {
                    Ok(id) => id,
                    Err(OpenError::Outage(outage)) => {
                        return Ok(ReadResult { outage: Some(outage), ..ReadResult::failed() });
                    }
                    Err(OpenError::Other(_)) => return Ok(ReadResult::failed()),
                };
                worker.remember_source(&self.key, id);
                id
            }
        };
        worker.call(|reply| DriverRequest::Read(ReadRequest { source, wanted: wanted.to_vec() }, reply))
    }
}

impl<D: IsolatedDriver> Source for MovableSourceProxy<D> {
    fn fields(&self) -> Vec<FieldId> {
        self.opened.fields.clone()
    }

    fn slow_period(&self) -> Option<Duration> {
        self.opened.slow_period
    }

    fn joins_every_refresh(&self) -> bool {
        self.opened.joins_every_refresh
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        let workers = &self.workers;
        let read = |worker: &mut _| self.read_in(worker, wanted);
        let result = match (self.opened.slow_period, workers.calls.slow_role) {
            (Some(_), Some(role)) => workers.slow.take_turn(|| workers.start(role), read),
            _ => workers.call_with_retry(&self.origin.card.key, read),
        };
        let result = result.map_err(|_| Absence::Error)?;
        if result.snapshot.is_some() {
            self.origin.snapshot = result.snapshot;
        }
        // The sampler must see the whole wait, since a device that has been set aside is slow wherever the time went.
        *readings = Readings { read_during: None, ..result.readings };
        self.outage = result.outage;
        result.outcome
    }

    fn outage(&self) -> Option<Outage> {
        self.outage.clone()
    }
}
