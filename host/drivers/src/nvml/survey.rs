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
/// A GPU that is only slow to wake has answered by then.
const MISSING_AFTER: Duration = Duration::from_secs(8);

pub struct Sighting {
    pub gpu: Arc<Gpu>,
    pub card: Card,
    pub mig_enabled: bool,
    pub instances: Vec<Instance>,
}

/// A MIG device.
pub struct Instance {
    pub gpu: Arc<Gpu>,
    pub index: u32,
    pub uuid: String,
}

#[derive(Default)]
pub struct Survey {
    /// By NVML's index.
    slots: Mutex<BTreeMap<u32, Slot>>,
    answered: Condvar,
}

#[derive(Default)]
struct Slot {
    asking: bool,
    asked_at: Moment,
    sighting: Option<Arc<Sighting>>,
    /// Why the last question failed.
    problem: Option<Finding>,
    /// The GPU has an identity on the node, whose state then tells of any trouble.
    was_ever_seen: bool,
}

impl Slot {
    fn finding(&self, index: u32) -> Option<Finding> {
        let has_answered = self.sighting.is_some() || self.problem.is_some();
        let is_silent = self.asking || !has_answered;
        let mut finding = if is_silent { findings::of_silent_gpu(index) } else { self.problem.clone()? };
        let may_be_waking = !has_answered && Moment::now() < self.asked_at + MISSING_AFTER;
        finding.missing_device &= !self.was_ever_seen && !may_be_waking;
        Some(finding)
    }
}

impl Survey {
    pub fn run(self: &Arc<Self>, nvml: &'static Nvml, count: u32) {
        let mut slots = self.slots.lock();
        slots.retain(|&index, _| index < count);
        let mut asked = Vec::new();
        for index in 0..count {
            let slot = slots.entry(index).or_default();
            if !slot.asking {
                let survey = self.clone();
                slot.asking = std::thread::Builder::new().spawn(move || survey.ask(nvml, index)).is_ok();
                slot.asked_at = Moment::now();
                asked.push(index);
            }
        }
        while asked.iter().any(|index| slots[index].asking) {
            let timed_out = self.answered.wait_for(&mut slots, TIMEOUT).timed_out();
            // Waking the first GPU can be slow, and a scan that finds none ends the worker.
            if timed_out && slots.values().any(|slot| slot.sighting.is_some()) {
                break;
            }
        }
    }

    fn ask(&self, nvml: &'static Nvml, index: u32) {
        let answer = sight(nvml, index);
        let mut slots = self.slots.lock();
        let slot = slots.entry(index).or_default();
        slot.asking = false;
        slot.was_ever_seen |= answer.is_ok();
        slot.problem = answer.as_ref().err().map(|error| findings::of_gpu(index, error));
        match answer.map_err(absence) {
            Ok(sighting) => slot.sighting = Some(Arc::new(sighting)),
            // One failed call must not lose a GPU. If it is dead, its readings say so.
            Err(Absence::Error) => {}
            Err(_) => slot.sighting = None,
        }
        self.answered.notify_all();
    }

    /// A GPU that has stopped answering stands as it was last seen, unless another index has taken its address.
    pub fn sightings(&self) -> Vec<Arc<Sighting>> {
        let slots = self.slots.lock();
        let mut freshest_first: Vec<_> = slots.values().collect();
        freshest_first.sort_by_key(|slot| slot.asking || slot.problem.is_some());
        let mut keys = HashSet::new();
        let sightings = freshest_first.into_iter().filter_map(|slot| slot.sighting.clone());
        sightings.filter(|sighting| keys.insert(sighting.card.key.clone())).collect()
    }

    pub fn problems(&self) -> Vec<Finding> {
        self.slots.lock().iter().filter_map(|(&index, slot)| slot.finding(index)).collect()
    }
}

fn sight(nvml: &'static Nvml, index: u32) -> Result<Sighting, NvmlError> {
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
    Ok(Sighting { gpu: Arc::new(gpu), card, mig_enabled, instances })
}

/// The indexes have gaps, and a container may see only some of the instances.
fn instances(gpu: &Gpu) -> Vec<Instance> {
    let instance = |index| {
        let gpu = gpu.mig_device_by_index(index).ok()?;
        Some(Instance { uuid: gpu.uuid().ok()?, index, gpu: Arc::new(gpu) })
    };
    (0..gpu.mig_device_count().unwrap_or(0)).filter_map(instance).collect()
}

pub fn address(pci: &PciInfo) -> Option<PciAddress> {
    pci.bus_id.parse().ok()
}
