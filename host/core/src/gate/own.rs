//! Which of the processes on a device are our own workers.

use crate::Moment;
use crate::reading::Process;
use parking_lot::Mutex;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::Duration;

/// A driver goes on listing a process while it frees what that held.
const LINGER: Duration = Duration::from_secs(2);
/// By then no list that names it is current.
const FORGET_AFTER: Duration = Duration::from_secs(600);

/// The kernel's fixed inode for the first PID namespace, `PROC_PID_INIT_INO`.
const HOST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

/// Whether our processes have the numbers by which drivers name them.
pub(super) fn sees_host_pids() -> bool {
    std::fs::metadata("/proc/self/ns/pid").is_ok_and(|namespace| namespace.ino() == HOST_PID_NAMESPACE)
}

#[derive(Default)]
pub(super) struct OwnWorkers(Mutex<Vec<Arc<Mutex<Known>>>>);

struct Known {
    pids: Vec<u32>,
    ended: Option<Moment>,
}

/// Dropping it says that the worker has ended.
pub struct OwnWorker(Arc<Mutex<Known>>);

impl OwnWorkers {
    pub fn add(&self, pid: u32) -> OwnWorker {
        let known = Arc::new(Mutex::new(Known { pids: vec![pid], ended: None }));
        let mut all = self.0.lock();
        all.retain(|known| known.lock().ended.is_none_or(|ended| Moment::now() < ended + FORGET_AFTER));
        all.push(known.clone());
        OwnWorker(known)
    }

    /// Whether this was one of ours in a list that was read at `seen`.
    pub fn had(&self, pid: u32, seen: Moment) -> bool {
        self.0.lock().iter().any(|known| {
            let known = known.lock();
            known.pids.contains(&pid) && known.ended.is_none_or(|ended| seen < ended + LINGER)
        })
    }
}

impl OwnWorker {
    pub(super) fn is_among(&self, processes: &[Process]) -> bool {
        processes.iter().any(|process| self.0.lock().pids.contains(&process.pid))
    }

    pub(super) fn also_known_as(&self, pid: u32) {
        self.0.lock().pids.push(pid);
    }
}

impl Drop for OwnWorker {
    fn drop(&mut self) {
        self.0.lock().ended = Some(Moment::now());
    }
}
