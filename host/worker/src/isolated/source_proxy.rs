//! The daemon's stand-in for a source in a worker with concurrent calls.

use super::batch::{BatchSlot, BatchedRead};
use super::policy::IsolatedDriver;
use super::protocol::{DriverRequest, OpenedSource, ReadRequest, ReadResult};
use super::restarts::{RunningDriver, WorkerSupervisor};
use super::threaded_worker::{CardHealth, Ended};
use accelmon_core::driver::{Outage, READ_TIMEOUT, Readings, Source};
use accelmon_core::{Absence, FieldId};
use std::sync::Arc;
use std::time::Duration;

pub struct SourceProxy<D: IsolatedDriver> {
    supervisor: Arc<WorkerSupervisor<D>>,
    running: Arc<RunningDriver<D>>,
    opened: OpenedSource,
    /// It is set if this source's reads say whether its card is up.
    card_key: Option<String>,
    /// The next read's place in a batch.
    slot: Option<BatchSlot<D::Settings>>,
    outage: Option<Outage>,
}

impl<D: IsolatedDriver> SourceProxy<D> {
    pub fn new(
        supervisor: Arc<WorkerSupervisor<D>>,
        running: Arc<RunningDriver<D>>,
        opened: OpenedSource,
        card_key: Option<String>,
    ) -> Self {
        Self { supervisor, running, opened, card_key, slot: None, outage: None }
    }

    fn request(&self, wanted: &[FieldId]) -> ReadRequest {
        ReadRequest { source: self.opened.id, wanted: wanted.to_vec() }
    }

    fn fetch(&mut self, wanted: &[FieldId]) -> Result<ReadResult, Ended> {
        let worker = &self.running.worker;
        let batched = match self.slot.take() {
            Some(slot) => self.running.batcher.take_result(slot, worker)?,
            None => None,
        };
        let while_waiting = |waited| {
            if waited >= READ_TIMEOUT {
                self.report_health(CardHealth::Down);
            }
        };
        match batched {
            Some(BatchedRead::Done(result)) => Ok(result),
            Some(BatchedRead::InProgress(call)) => {
                Ok(worker.wait(call, while_waiting)?.pop().unwrap_or_else(ReadResult::failed))
            }
            None => worker.call(|reply| DriverRequest::Read(self.request(wanted), reply), while_waiting),
        }
    }

    fn report_health(&self, health: CardHealth) {
        let Some(key) = &self.card_key else { return };
        self.running.worker.update_health(key, |_| health);
        if health != CardHealth::Up {
            self.supervisor.end_or_probe_if_due(&self.running);
        }
    }
}

impl<D: IsolatedDriver> Source for SourceProxy<D> {
    fn fields(&self) -> Vec<FieldId> {
        self.opened.fields.clone()
    }

    fn slow_period(&self) -> Option<Duration> {
        self.opened.slow_period
    }

    fn joins_every_refresh(&self) -> bool {
        self.opened.joins_every_refresh
    }

    fn prefetch(&mut self, wanted: &[FieldId]) {
        self.slot = Some(self.running.batcher.add(self.request(wanted)));
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        let Ok(result) = self.fetch(wanted) else {
            self.outage = Some(Outage::DriverStopped);
            return Ok(());
        };
        let is_down = result.outcome == Err(Absence::Lost) || result.outage.is_some();
        self.report_health(if is_down { CardHealth::Down } else { CardHealth::Up });
        *readings = result.readings;
        self.outage = result.outage;
        result.outcome
    }

    fn outage(&self) -> Option<Outage> {
        self.outage.clone()
    }
}

impl<D: IsolatedDriver> Drop for SourceProxy<D> {
    fn drop(&mut self) {
        self.running.worker.forget_source(self.opened.id);
    }
}
