//! Says which processes hold each device, from one look at the node that all devices share.

mod drm;
mod kfd;

use super::shared::SharedRead;
use super::topology::ComputeNode;
use accelmon_core::driver::{Finding, Readings, Source};
use accelmon_core::reading::Process;
use accelmon_core::{Absence, FieldId, PciAddress, catalog};
use drm::{Client, Walk, Walker};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(5);
const SHARED_FOR: Duration = Duration::from_secs(1);

/// The names that a card or a partition goes by.
pub struct DeviceHandles {
    /// `None` for a partition, whose address is its whole card's.
    address: Option<PciAddress>,
    pub drm_nodes: Vec<String>,
    gpu_ids: Vec<u32>,
}

impl DeviceHandles {
    pub fn new(address: Option<PciAddress>, nodes: &[ComputeNode]) -> Self {
        let drm_nodes = nodes.iter().filter_map(ComputeNode::render_node).collect();
        Self { address, drm_nodes, gpu_ids: nodes.iter().filter_map(|node| node.gpu_id).collect() }
    }

    fn is_opened_by(&self, client: &Client) -> bool {
        match self.address.zip(client.card) {
            Some((ours, theirs)) => ours == theirs,
            None => client.node.as_ref().is_some_and(|node| self.drm_nodes.contains(node)),
        }
    }
}

pub struct ProcessLister {
    folders: [PathBuf; 2],
    latest: SharedRead<ProcessScan>,
    is_partial: Arc<AtomicBool>,
}

impl ProcessLister {
    pub fn new(root: &Path) -> Self {
        let folders = [root.join("proc"), root.join(kfd::FOLDER)];
        let is_partial = Arc::<AtomicBool>::default();
        let scan = ProcessScan {
            folders: folders.clone(),
            walker: Walker::default(),
            found: Err(Absence::Stale),
            is_partial: is_partial.clone(),
        };
        Self { folders, latest: SharedRead::new(scan, SHARED_FOR), is_partial }
    }

    pub fn source(&self, target: DeviceHandles) -> Option<Box<dyn Source>> {
        let can_tell = self.folders.iter().any(|folder| folder.exists());
        can_tell.then(|| Box::new(ProcessSource { scan: self.latest.another_reader(), target }) as _)
    }

    pub fn finding(&self) -> Option<Finding> {
        self.is_partial.load(Relaxed).then(|| {
            Finding::absent(
                "some processes cannot be inspected, so of those only the ones that compute through KFD are counted",
                "to count graphics processes too, give accelmon CAP_SYS_PTRACE, CAP_DAC_READ_SEARCH and the host's /proc",
            )
        })
    }
}

struct ProcessScan {
    /// `/proc`, and KFD's folder of processes.
    folders: [PathBuf; 2],
    walker: Walker,
    found: Result<(Walk, Option<kfd::Usage>), Absence>,
    is_partial: Arc<AtomicBool>,
}

impl ProcessScan {
    fn refresh(&mut self) {
        let [proc, kfd] = &self.folders;
        self.found = self.walker.walk(proc).and_then(|walk| Ok((walk, kfd::usage(kfd)?)));
        self.is_partial.store(self.found.as_ref().is_ok_and(|(walk, _)| walk.is_partial), Relaxed);
    }

    fn holders(&self, target: &DeviceHandles) -> Result<Vec<Process>, Absence> {
        let (walk, usage) = self.found.as_ref().map_err(|&absence| absence)?;
        let usage = usage.as_ref().filter(|_| !target.gpu_ids.is_empty());
        if walk.is_partial && usage.is_none() {
            return Err(Absence::Permission);
        }
        let mut computing = MemoryByPid::new();
        for (&pid, nodes) in usage.into_iter().flatten() {
            target.gpu_ids.iter().filter_map(|id| nodes.get(id)).for_each(|&memory| add(&mut computing, pid, memory));
        }
        let mut holders = MemoryByPid::new();
        for client in walk.clients.iter().filter(|client| target.is_opened_by(client)) {
            // ROCm opens every GPU that it can see, so for its processes an open file shows nothing.
            let is_rocm = usage.is_some_and(|usage| usage.contains_key(&client.pid));
            if !is_rocm || client.has_submitted || computing.contains_key(&client.pid) {
                add(&mut holders, client.pid, client.memory);
            }
        }
        for (pid, memory) in computing {
            // KFD and DRM count the same buffers, so the two figures are not added.
            let known = holders.entry(pid).or_default();
            *known = memory.max(*known);
        }
        Ok(holders.into_iter().map(|(pid, memory)| Process { pid, memory }).collect())
    }
}

/// Device memory by process.
type MemoryByPid = BTreeMap<u32, Option<u64>>;

fn add(memories: &mut MemoryByPid, pid: u32, memory: Option<u64>) {
    let sum = memories.entry(pid).or_default();
    *sum = [*sum, memory].into_iter().flatten().reduce(u64::saturating_add);
}

struct ProcessSource {
    scan: SharedRead<ProcessScan>,
    target: DeviceHandles,
}

impl Source for ProcessSource {
    fn fields(&self) -> Vec<FieldId> {
        vec![catalog::PROCESSES]
    }

    fn slow_period(&self) -> Option<Duration> {
        Some(PERIOD)
    }

    /// Nothing here reaches the hardware, so a sleeping card needs no guard.
    fn read(&mut self, _: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        readings.processes(self.scan.get(ProcessScan::refresh).holders(&self.target));
        Ok(())
    }
}
