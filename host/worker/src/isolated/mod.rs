//! Runs a plain [`Driver`] in a worker, and gives it deadlines, restarts and recovery.
//!
//! The sampler stays in the daemon. It calls an [`Isolated`], which forwards each scan, open and read to the real driver.

mod batch;
mod concurrent;
mod hosted;
mod policy;
mod probe;
pub mod protocol;
mod restarts;
mod serial;
mod shared_worker;
mod source_proxy;
mod threaded_worker;

pub use policy::{Calls, IsolatedDriver, Reopen, SerialCalls, Timeouts};

use crate::serve::Runnable;
use accelmon_core::driver::{Card, Driver, OpenDevice, Scan};
use concurrent::ConcurrentDriver;
use serial::SerialDriver;
use std::marker::PhantomData;

/// The daemon's side of the driver `D`. It starts no worker before the first scan.
pub struct Isolated<D>(Box<dyn Driver>, PhantomData<fn(D)>);

impl<D: IsolatedDriver> Isolated<D> {
    /// The worker's side, for the vendor's row in the table.
    pub const WORKER: &'static dyn Runnable = &DriverWorker::<D>(PhantomData);

    pub fn new(settings: D::Settings) -> Self {
        Self::with_timeouts(settings, D::TIMEOUTS)
    }

    pub fn with_timeouts(settings: D::Settings, timeouts: Timeouts) -> Self {
        let driver: Box<dyn Driver> = match D::CALLS {
            Calls::Concurrent => Box::new(ConcurrentDriver::<D>::new(settings, timeouts)),
            Calls::Serial(calls) => Box::new(SerialDriver::<D>::new(settings, calls, timeouts)),
        };
        Self(driver, PhantomData)
    }
}

impl<D: IsolatedDriver> Driver for Isolated<D> {
    fn scan(&self) -> Scan {
        self.0.scan()
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        self.0.open(card)
    }

    fn is_responsive(&self) -> bool {
        self.0.is_responsive()
    }

    fn close(&self) {
        self.0.close();
    }
}

struct DriverWorker<D>(PhantomData<fn(D)>);

impl<D: IsolatedDriver> Runnable for DriverWorker<D> {
    fn has_name(&self, name: &str) -> bool {
        match D::CALLS {
            Calls::Concurrent => name == D::ROLE,
            Calls::Serial(calls) => name == D::ROLE || name == calls.fresh_role || Some(name) == calls.slow_role,
        }
    }

    fn run(&self) -> anyhow::Result<()> {
        hosted::role::<D>(D::ROLE).run()
    }
}
