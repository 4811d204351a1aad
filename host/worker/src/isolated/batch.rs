//! Reads the sources that are due together in one round trip, since waking the worker costs more than most reads.

use super::protocol::{BatchId, DriverRequest, DriverService, ReadRequest, ReadResult};
use super::threaded_worker::{Ended, ThreadedWorker};
use crate::client::PendingCall;
use crate::service::Message;
use accelmon_core::Moment;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// A batch that takes longer is cut. This is below the sampler's limit for a stall, so that the sampler blames the card
/// that hangs, and not the first card of the batch.
const BATCH_TIMEOUT: Duration = Duration::from_millis(100);

static NEXT_BATCH: AtomicU64 = AtomicU64::new(0);

/// Collects reads until the first of their results is needed.
pub struct Batcher<Settings> {
    collecting: Mutex<Option<SharedBatch<Settings>>>,
}

type SharedBatch<Settings> = Arc<Mutex<Batch<Settings>>>;

struct Batch<Settings> {
    /// It is empty once the batch has been sent.
    requests: Vec<ReadRequest>,
    /// In the order of the requests. A read that a cut left out has no entry.
    results: Vec<Option<BatchedRead<Settings>>>,
}

/// One read's place in a batch.
pub struct BatchSlot<Settings> {
    batch: SharedBatch<Settings>,
    position: usize,
}

pub enum BatchedRead<Settings> {
    Done(ReadResult),
    /// The batch was cut during this read, so the batch's own reply will hold its result and no other.
    InProgress(PendingCall<DriverService<Settings>, Vec<ReadResult>>),
}

impl<Settings: Message> Batcher<Settings> {
    pub fn new() -> Self {
        Self { collecting: Mutex::new(None) }
    }

    pub fn add(&self, request: ReadRequest) -> BatchSlot<Settings> {
        let mut collecting = self.collecting.lock();
        let shared =
            collecting.get_or_insert_with(|| Arc::new(Mutex::new(Batch { requests: Vec::new(), results: Vec::new() })));
        let mut batch = shared.lock();
        batch.requests.push(request);
        BatchSlot { batch: shared.clone(), position: batch.requests.len() - 1 }
    }

    /// Runs the slot's batch, unless that has been done. Returns `None` for a read that the batch did not get to.
    pub fn take_result(
        &self,
        slot: BatchSlot<Settings>,
        worker: &ThreadedWorker<Settings>,
    ) -> Result<Option<BatchedRead<Settings>>, Ended> {
        self.collecting.lock().take_if(|collecting| Arc::ptr_eq(collecting, &slot.batch));
        let mut batch = slot.batch.lock();
        if !batch.requests.is_empty() {
            let requests = std::mem::take(&mut batch.requests);
            batch.results = run(requests, worker)?.into_iter().map(Some).collect();
        }
        Ok(batch.results.get_mut(slot.position).and_then(Option::take))
    }
}

fn run<Settings: Message>(
    requests: Vec<ReadRequest>,
    worker: &ThreadedWorker<Settings>,
) -> Result<Vec<BatchedRead<Settings>>, Ended> {
    let id = BatchId(NEXT_BATCH.fetch_add(1, Relaxed));
    let mut call = worker.send(|reply| DriverRequest::ReadBatch(id, requests, reply))?;
    loop {
        call = match worker.wait_until(call, Moment::now() + BATCH_TIMEOUT)? {
            Ok(results) => return Ok(results.into_iter().map(BatchedRead::Done).collect()),
            Err(call) => call,
        };
        // A cut finds nothing if the batch has just ended or has not yet begun. Its reply is then waited for again.
        if let Some(finished) = worker.call(|reply| DriverRequest::CutBatch(id, reply), |_| ())? {
            let finished = finished.into_iter().map(BatchedRead::Done);
            return Ok(finished.chain([BatchedRead::InProgress(call)]).collect());
        }
    }
}
