//! Asks each GPU who it is and how it is partitioned, each on its own thread, so that a hung one cannot hang a scan.

use super::call::absence;
use super::{Gpu, findings};
use accelmon_core::driver::{Card, Finding};
use accelmon_core::{Absence, DeviceInfo, Moment, PciAddress};
use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::PciInfo;
use parking_lot::{Condvar, Mutex};
use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

/// A scan goes on without the rest once no GPU has answered for this long.
const TIMEOUT: Duration = Duration::from_secs(3);
/// A silent GPU counts as missing after this long. One that is only slow to wake has answered by then.
const MISSING_AFTER: Duration = Duration::from_secs(8);

pub struct FoundGpu {
    pub gpu: Arc<Gpu>,
    pub card: Card,
    pub mig_enabled: bool,
    pub instances: Vec<MigInstance>,
}

/// A MIG device.
pub struct MigInstance {
    pub gpu: Arc<Gpu>,
    pub index: u32,
    pub uuid: String,
}

#[derive(Default)]
pub struct GpuSurvey {
    /// By NVML's index.
    slots: Mutex<BTreeMap<u32, GpuSlot>>,
    answered: Condvar,
}

#[derive(Default)]
struct GpuSlot {
    is_querying: bool,
    queried_at: Moment,
    found: Option<Arc<FoundGpu>>,
    /// Why the last query failed.
    problem: Option<Finding>,
    /// A GPU that has been seen is listed on the node, so its state reports any trouble and it does not count as missing.
    was_ever_seen: bool,
}

impl GpuSlot {
    fn finding(&self, index: u32) -> Option<Finding> {
        let has_answered = self.found.is_some() || self.problem.is_some();
        let is_silent = self.is_querying || !has_answered;
        let mut finding = if is_silent { findings::of_silent_gpu(index) } else { self.problem.clone()? };
        let may_be_waking = !has_answered && Moment::now() < self.queried_at + MISSING_AFTER;
        finding.missing_device &= !self.was_ever_seen && !may_be_waking;
        Some(finding)
    }
}

impl GpuSurvey {
    pub fn run(self: &Arc<Self>, nvml: &'static Nvml, count: u32) {
        let mut slots = self.slots.lock();
        slots.retain(|&index, _| index < count);
        let mut queried = Vec::new();
        for index in 0..count {
            let slot = slots.entry(index).or_default();
            if !slot.is_querying {
                let survey = self.clone();
                slot.is_querying = std::thread::Builder::new().spawn(move || survey.query(nvml, index)).is_ok();
                slot.queried_at = Moment::now();
                queried.push(index);
            }
        }
        while queried.iter().any(|index| slots[index].is_querying) {
            let timed_out = self.answered.wait_for(&mut slots, TIMEOUT).timed_out();
            // The scan waits for at least one GPU, since waking the first can be slow and an empty scan ends the worker.
            if timed_out && slots.values().any(|slot| slot.found.is_some()) {
                break;
            }
        }
    }

    fn query(&self, nvml: &'static Nvml, index: u32) {
        let answer = identify(nvml, index);
        let mut slots = self.slots.lock();
        let slot = slots.entry(index).or_default();
        slot.is_querying = false;
        slot.was_ever_seen |= answer.is_ok();
        slot.problem = answer.as_ref().err().map(|error| findings::of_gpu(index, error));
        match answer.map_err(absence) {
            Ok(found) => slot.found = Some(Arc::new(found)),
            // One failed call must not lose a GPU. If it is dead, its readings say so.
            Err(Absence::Error) => {}
            Err(_) => slot.found = None,
        }
        self.answered.notify_all();
    }

    /// A GPU that has stopped answering stands as it was last seen, unless another index has taken its address.
    pub fn found_gpus(&self) -> Vec<Arc<FoundGpu>> {
        let slots = self.slots.lock();
        let mut freshest_first: Vec<_> = slots.values().collect();
        freshest_first.sort_by_key(|slot| slot.is_querying || slot.problem.is_some());
        let mut keys = HashSet::new();
        let found_gpus = freshest_first.into_iter().filter_map(|slot| slot.found.clone());
        found_gpus.filter(|found| keys.insert(found.card.key.clone())).collect()
    }

    pub fn problems(&self) -> Vec<Finding> {
        self.slots.lock().iter().filter_map(|(&index, slot)| slot.finding(index)).collect()
    }
}

fn identify(nvml: &'static Nvml, index: u32) -> Result<FoundGpu, NvmlError> {
    let gpu = nvml.device_by_index(index)?;
    let uuid = gpu.uuid()?;
    let pci = gpu.pci_info().ok().as_ref().and_then(address);
    let mig_enabled = gpu.mig_mode().is_ok_and(|mode| mode.current != 0);
    let instances = if mig_enabled { instances(&gpu) } else { Vec::new() };

    let mut layout = DefaultHasher::new();
    (&uuid, mig_enabled).hash(&mut layout);
    instances.iter().for_each(|instance| (instance.index, &instance.uuid).hash(&mut layout));
    let key = pci.map_or_else(|| uuid.clone(), |address| address.to_string());
    let model = gpu.name().unwrap_or_else(|_| "NVIDIA GPU".into());
    let outline = DeviceInfo { vendor: "nvidia".into(), model, uuid: Some(uuid), pci, ..DeviceInfo::default() };
    let card = Card { key, revision: layout.finish(), outline };
    Ok(FoundGpu { gpu: Arc::new(gpu), card, mig_enabled, instances })
}

/// The indexes have gaps, and a container may see only some of the instances.
fn instances(gpu: &Gpu) -> Vec<MigInstance> {
    let instance = |index| {
        let gpu = gpu.mig_device_by_index(index).ok()?;
        Some(MigInstance { uuid: gpu.uuid().ok()?, index, gpu: Arc::new(gpu) })
    };
    (0..gpu.mig_device_count().unwrap_or(0)).filter_map(instance).collect()
}

pub fn address(pci: &PciInfo) -> Option<PciAddress> {
    pci.bus_id.parse().ok()
}
