//! The worker's side of an isolated driver: holds the real driver and its sources, and calls them on request.

use super::policy::{Calls, IsolatedDriver};
use super::protocol::*;
use crate::service::{Handler, Reply, Role, Started};
use accelmon_core::driver::{Card, OpenDevice, Readings, Source, catch_panic};
use accelmon_core::{Absence, Moment};
use anyhow::Context;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub fn role<D: IsolatedDriver>(name: &'static str) -> Role<DriverService<D::Settings>> {
    Role::new(name, start::<D>)
}

fn start<D: IsolatedDriver>(settings: D::Settings) -> Started<DriverService<D::Settings>> {
    let hosted = HostedDriver {
        driver: D::load(settings)?,
        sources: Mutex::default(),
        next_source: AtomicU64::new(0),
        running_batches: Mutex::default(),
    };
    let handle = move |request| hosted.handle(request);
    let handler = match D::CALLS {
        Calls::Concurrent => Handler::Concurrent(Arc::new(handle)),
        Calls::Serial(_) => Handler::serial(handle),
    };
    Ok(((), handler))
}

/// Each source has a lock of its own, which a read that hangs keeps.
type HostedSource = Arc<Mutex<Box<dyn Source>>>;

struct HostedDriver<D> {
    driver: D,
    sources: Mutex<HashMap<SourceId, HostedSource>>,
    next_source: AtomicU64,
    /// The results that each running batch has so far.
    running_batches: Mutex<HashMap<BatchId, Vec<ReadResult>>>,
}

impl<D: IsolatedDriver> HostedDriver<D> {
    fn handle(&self, request: DriverRequest) -> Reply {
        match request {
            DriverRequest::Ping(reply) => reply.with(()),
            DriverRequest::Scan(reply) => reply.with(self.driver.scan()),
            DriverRequest::Open(card, reply) => reply.with(self.open(&card).map_err(OpenError::from)),
            DriverRequest::Restore(origin, reply) => reply.with(self.restore(&origin).map_err(OpenError::from)),
            DriverRequest::Close(sources, reply) => {
                self.close(&sources);
                reply.with(())
            }
            DriverRequest::Read(read, reply) => reply.with(self.read(&read)),
            DriverRequest::ReadBatch(batch, reads, reply) => reply.with(self.read_batch(batch, &reads)),
            DriverRequest::CutBatch(batch, reply) => reply.with(self.running_batches.lock().remove(&batch)),
        }
    }

    fn open_card(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        catch_panic(|| self.driver.open(card)).context("the driver panicked")?
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenedDevice>> {
        let keep_source = |source: Box<dyn Source>| OpenedSource {
            fields: source.fields(),
            slow_period: source.slow_period(),
            joins_every_refresh: source.joins_every_refresh(),
            snapshot: source.snapshot(),
            id: self.keep(source),
        };
        let keep_device = |device: OpenDevice| OpenedDevice {
            info: device.info,
            sources: device.sources.into_iter().map(keep_source).collect(),
        };
        Ok(self.open_card(card)?.into_iter().map(keep_device).collect())
    }

    fn restore(&self, origin: &SourceOrigin) -> anyhow::Result<SourceId> {
        if let Some(snapshot) = &origin.snapshot {
            return Ok(self.keep(self.driver.restore(snapshot)?));
        }
        let (device, source) = origin.position;
        let device = self.open_card(&origin.card)?.into_iter().nth(device);
        let source = device.and_then(|device| device.sources.into_iter().nth(source));
        Ok(self.keep(source.context("the card has fewer sources than before")?))
    }

    fn keep(&self, source: Box<dyn Source>) -> SourceId {
        let id = SourceId(self.next_source.fetch_add(1, Relaxed));
        self.sources.lock().insert(id, Arc::new(Mutex::new(source)));
        id
    }

    fn close(&self, ids: &[SourceId]) {
        let mut sources = self.sources.lock();
        let closed: Vec<_> = ids.iter().filter_map(|id| sources.remove(id)).collect();
        drop(sources);
        // Dropping a source may call the library and hang, so it gets its own thread where the library allows one.
        if matches!(D::CALLS, Calls::Concurrent) {
            std::thread::Builder::new().spawn(move || drop(closed)).ok();
        }
    }

    fn read(&self, request: &ReadRequest) -> ReadResult {
        let source = self.sources.lock().get(&request.source).cloned();
        let Some(source) = source else { return ReadResult::failed() };
        let mut source = source.lock();
        let mut readings = Readings::default();
        let started = Moment::now();
        let outcome = catch_panic(|| source.read(&request.wanted, &mut readings)).unwrap_or(Err(Absence::Error));
        readings.read_during = Some(started..Moment::now());
        ReadResult { outcome, readings, outage: source.outage(), snapshot: source.snapshot() }
    }

    fn read_batch(&self, batch: BatchId, requests: &[ReadRequest]) -> Vec<ReadResult> {
        self.running_batches.lock().insert(batch, Vec::with_capacity(requests.len()));
        for request in requests {
            let result = self.read(request);
            let mut running = self.running_batches.lock();
            match running.get_mut(&batch) {
                Some(results) => results.push(result),
                // The daemon has cut the batch, and has taken the earlier results.
                None => return vec![result],
            }
        }
        self.running_batches.lock().remove(&batch).unwrap_or_default()
    }
}
