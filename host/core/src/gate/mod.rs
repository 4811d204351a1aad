//! The one way in for work that loads or resets a device: nobody else may be using it, and nobody else may be testing it.

mod busy;
mod lock;
mod lock_files;

use crate::jobs::Jobs;
use crate::node::Watch;
use crate::own_workers::{self, OwnWorker};
use crate::watch::{Retention, WatchSpec};
use crate::{DeviceIndex, Node, catalog};
use lock::{DeviceLocks, Lock};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// How often a claimed device is looked at. A driver whose list of processes is costly keeps its own slower pace.
const MONITOR_PERIOD: Duration = Duration::from_millis(200);
/// Late readings are tolerated for this long, since a driver answers late while our own work pins or clears gigabytes.
const LATE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    /// Somebody uses the device, or may. Force overrides this.
    #[error("the device is busy: {0}")]
    Busy(String),
    #[error("the device is busy: another test or reset holds its lock")]
    Locked,
    /// The device is down, or its lock cannot be had.
    #[error("{0}")]
    Unavailable(String),
}

pub struct Gate {
    node: Arc<Node>,
    jobs: Arc<Jobs>,
    locks: DeviceLocks,
}

/// The right to load one device, until this is dropped.
pub struct Claim {
    gate: Arc<Gate>,
    device: DeviceIndex,
    force: bool,
    /// `None` after [`Claim::unlocked`].
    lock: Option<Lock>,
    _sampling: Watch,
}

/// Ends the monitor when dropped.
pub struct BusyMonitor {
    _alive: mpsc::Sender<()>,
}

impl Gate {
    /// Processes that share the folder `locks` keep out of each other's way. With `None`, locks hold only in this one.
    pub fn new(node: Arc<Node>, jobs: Arc<Jobs>, locks: Option<PathBuf>) -> Arc<Self> {
        Arc::new(Self { node, jobs, locks: DeviceLocks::new(locks) })
    }

    /// Blocks for the lock and for a fresh list of processes, a few seconds at most. `force` never overrides the lock.
    pub fn claim(self: &Arc<Self>, device: DeviceIndex, force: bool) -> Result<Claim, Refusal> {
        let target = self.reachable(device)?;
        let lock = self.locks.take(&self.node, &target)?;
        let sampling = self.node.watch(WatchSpec {
            devices: Some(self.relatives(device).iter().map(|relative| relative.index).collect()),
            fields: vec![catalog::PROCESSES],
            period: MONITOR_PERIOD,
            retention: Retention::LATEST,
        });
        let claim = Claim { gate: self.clone(), device, force, lock: Some(lock), _sampling: sampling };
        self.refresh_processes(device);
        claim.check().map(|()| claim)
    }

    /// Waits a little for every claim to end. The next command would take a worker that outlasts us for a user.
    pub fn close(&self) {
        self.locks.wait_until_free();
    }
}

impl Claim {
    /// Gives up the lock and goes on watching, for a change to the device that must last while our tests come and go.
    pub fn unlocked(self) -> Self {
        Self { lock: None, ..self }
    }

    /// Whether the work may go on, by the latest readings.
    pub fn check(&self) -> Result<(), Refusal> {
        self.gate.reachable(self.device)?;
        if self.force { Ok(()) } else { self.gate.check_idle(self.device) }
    }

    /// Call once a worker has opened the device. Blocks for fresh readings.
    ///
    /// In a container the driver names processes by the host's numbers. So if the worker is not listed, and just one
    /// process has come to a device that was idle, that is taken to be the worker. Elsewhere it is somebody else's.
    pub fn identify_worker(&self, worker: &OwnWorker) {
        self.gate.refresh_processes(self.device);
        if self.force || own_workers::sees_host_pids() {
            return;
        }
        let Some(device) = self.gate.node.device(self.device) else { return };
        let data = device.lock();
        let is_listed = data.processes(self.gate.node.clock().now()).is_ok_and(|listed| worker.is_among(listed));
        drop(data);
        if !is_listed && let Ok([newcomer]) = self.gate.foreign_processes(&device).as_deref() {
            worker.also_known_as(newcomer.pid);
        }
    }

    /// Calls `stop` from another thread, once, if the work must end.
    pub fn monitor(self: &Arc<Self>, stop: impl FnOnce(Refusal) + Send + 'static) -> std::io::Result<BusyMonitor> {
        let claim = Arc::downgrade(self);
        let clock = self.gate.node.clock().clone();
        let (alive, ended) = mpsc::channel();
        std::thread::Builder::new().name("busy-monitor".into()).spawn(move || {
            let mut last_clear = clock.now();
            while ended.recv_timeout(MONITOR_PERIOD) == Err(mpsc::RecvTimeoutError::Timeout) {
                let Some(claim) = claim.upgrade() else { return };
                match claim.check() {
                    Ok(()) => last_clear = clock.now(),
                    // The newcomer may be the worker of a test of ours, which has its own monitor.
                    Err(_) if claim.lock.is_none() && claim.gate.locks.is_held(claim.device) => {}
                    Err(_) if claim.gate.is_late(claim.device) && clock.now() < last_clear + LATE_TIMEOUT => {}
                    Err(refusal) => return stop(refusal),
                }
            }
        })?;
        Ok(BusyMonitor { _alive: alive })
    }
}
