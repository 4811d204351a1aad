//! A driver whose library takes concurrent calls: one worker serves every card, and is replaced when it fails.

use super::policy::{IsolatedDriver, Timeouts};
use super::protocol::{DriverRequest, OpenedDevice};
use super::restarts::WorkerSupervisor;
use super::source_proxy::SourceProxy;
use super::threaded_worker::{CardHealth, Ended};
use accelmon_core::driver::{Card, Driver, OPEN_TIMEOUT, OpenDevice, Outage, Scan};
use anyhow::{Context, anyhow};
use std::sync::Arc;

pub struct ConcurrentDriver<D: IsolatedDriver>(Arc<WorkerSupervisor<D>>);

impl<D: IsolatedDriver> ConcurrentDriver<D> {
    pub fn new(settings: D::Settings, timeouts: Timeouts) -> Self {
        Self(Arc::new(WorkerSupervisor::new(settings, timeouts)))
    }
}

impl<D: IsolatedDriver> Driver for ConcurrentDriver<D> {
    fn scan(&self) -> Scan {
        self.0.scan()
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let running = self.0.current().context(Outage::DriverStopped)?;
        let worker = &running.worker;
        let mark_unopened = |health| if health == CardHealth::Up { CardHealth::Unopened } else { health };
        let while_waiting = |waited| {
            if waited >= OPEN_TIMEOUT {
                worker.update_health(&card.key, mark_unopened);
                self.0.end_or_probe_if_due(&running);
            }
        };
        let opened = worker.call(|reply| DriverRequest::Open(card.clone(), reply), while_waiting);
        let devices = match opened.map_err(|Ended| anyhow!(Outage::DriverStopped))? {
            Ok(devices) => devices,
            Err(error) => {
                worker.update_health(&card.key, mark_unopened);
                return Err(error.into());
            }
        };
        // A card whose reads have failed must prove itself with a read.
        worker.update_health(&card.key, |health| if health == CardHealth::Unopened { CardHealth::Up } else { health });
        let with_proxies = |device: OpenedDevice| {
            let is_partition = device.info.partition.is_some();
            device.with_proxies(|_, opened| {
                let decides_health = !is_partition && opened.slow_period.is_none();
                let card_key = decides_health.then(|| card.key.clone());
                Box::new(SourceProxy::new(self.0.clone(), running.clone(), opened, card_key))
            })
        };
        Ok(devices.into_iter().map(with_proxies).collect())
    }

    fn is_responsive(&self) -> bool {
        self.0.current().is_some_and(|running| running.worker.is_responsive())
    }

    fn close(&self) {
        self.0.close();
    }
}
