//! Decides which of the processes on a device are our own workers, and who gets to see them.
//!
//! No worker of ours makes a device busy. One that only samples is also left out of the readings.

use crate::Moment;
use crate::driver::Readings;
use crate::reading::Process;
use parking_lot::Mutex;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

/// By then no list that names an ended worker is current.
const FORGET_AFTER: Duration = Duration::from_secs(600);

/// The kernel's fixed inode for the first PID namespace, `PROC_PID_INIT_INO`.
const HOST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

/// Workers are children of this process, whichever node or driver started them.
static WORKERS: Mutex<Vec<Arc<Mutex<WorkerRecord>>>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It loads the device, so users see it among the device's processes.
    Test,
    /// It only reads the device, so nobody sees it.
    Sampling,
}

impl Purpose {
    /// How long a driver may go on listing an ended worker, while it frees what that held.
    fn listed_after_end(self) -> Duration {
        match self {
            Self::Test => Duration::from_secs(2),
            // Routine reads also reuse a list of processes for up to a second.
            Self::Sampling => Duration::from_secs(3),
        }
    }
}

struct WorkerRecord {
    purpose: Purpose,
    /// The worker's own id, and any other under which a driver lists it.
    pids: Vec<u32>,
    ended: Option<Moment>,
}

/// Marks a process as a worker of ours. Drop it once the worker has ended.
pub struct OwnWorker(Arc<Mutex<WorkerRecord>>);

impl OwnWorker {
    pub fn register(pid: u32, purpose: Purpose) -> Self {
        let record = Arc::new(Mutex::new(WorkerRecord { purpose, pids: vec![pid], ended: None }));
        let now = Moment::now();
        let mut workers = WORKERS.lock();
        workers.retain(|worker| {
            let ended = worker.lock().ended;
            ended.is_none_or(|ended| now < ended + FORGET_AFTER)
        });
        workers.push(record.clone());
        Self(record)
    }

    pub(crate) fn is_among(&self, processes: &[Process]) -> bool {
        let record = self.0.lock();
        processes.iter().any(|process| record.pids.contains(&process.pid))
    }

    pub(crate) fn also_known_as(&self, pid: u32) {
        self.0.lock().pids.push(pid);
    }
}

impl Drop for OwnWorker {
    fn drop(&mut self) {
        self.0.lock().ended = Some(Moment::now());
    }
}

/// What this process was for, if it was one of ours in a list that was read at `seen`.
pub(crate) fn purpose_of(pid: u32, seen: Moment) -> Option<Purpose> {
    let workers = WORKERS.lock();
    workers.iter().find_map(|worker| {
        let worker = worker.lock();
        let was_listed = worker.ended.is_none_or(|ended| seen < ended + worker.purpose.listed_after_end());
        (was_listed && worker.pids.contains(&pid)).then_some(worker.purpose)
    })
}

/// Takes the workers that only sample out of a list of processes, and out of its count.
pub(crate) fn hide_sampling_workers(readings: &mut Readings, seen: Moment) {
    let Some(processes) = &mut readings.processes else { return };
    let listed = processes.len();
    processes.retain(|process| purpose_of(process.pid, seen) != Some(Purpose::Sampling));
    let count = processes.len();
    if count < listed {
        readings.values.retain(|&(field, _)| field != crate::catalog::PROCESSES);
        readings.number(crate::catalog::PROCESSES, Ok(count as f64));
    }
}

/// Whether our processes have the numbers by which drivers name them.
pub(crate) fn sees_host_pids() -> bool {
    std::fs::metadata("/proc/self/ns/pid").is_ok_and(|namespace| namespace.ino() == HOST_PID_NAMESPACE)
}
