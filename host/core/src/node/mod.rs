//! The node as readers see it: its devices, its fields, and the watches that keep them sampled.

mod drivers;
mod identity;
mod link;
mod release;
mod watches;

pub use drivers::DriverStatus;
pub(crate) use link::NodeLink;
pub use release::Release;
pub use watches::Watch;

use crate::device::{Link, Peer};
use crate::driver::Readings;
use crate::field::FieldTable;
use crate::health::Submission;
use crate::owners::Holdings;
use crate::store::{Budget, Device};
use crate::{Absence, Clock, DeviceIndex, DeviceInfo, FieldId, FieldInfo, Moment, Value, catalog};
use parking_lot::{Condvar, Mutex, RwLock};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

const WAITING_EVENTS: usize = 512;

#[derive(Clone, Debug)]
pub struct NodeSettings {
    /// How often every hardware field is read when nobody asks for more.
    pub period: Duration,
    /// How long those samples are kept.
    pub history: Duration,
    pub history_bytes: usize,
    /// Where to find `proc/`, if the names of processes and their users may be shown.
    pub process_names_from: Option<PathBuf>,
}

impl Default for NodeSettings {
    fn default() -> Self {
        Self {
            period: Duration::from_secs(1),
            history: Duration::from_secs(300),
            history_bytes: 64 << 20,
            process_names_from: None,
        }
    }
}

/// Locks nest in this order: `sampling`, `devices`, `fields`, a device.
pub struct Node {
    clock: Clock,
    settings: RwLock<Arc<NodeSettings>>,
    budget: Arc<Budget>,
    devices: RwLock<Arc<[Arc<Device>]>>,
    /// Holds the series of the node's own fields.
    own: Arc<Device>,
    fields: RwLock<Arc<FieldTable>>,
    revision: AtomicU64,
    missed_ticks: AtomicU64,
    dropped_events: AtomicU64,
    events: mpsc::SyncSender<Submission>,
    /// Holds what drivers report until the journal takes it over.
    unread_events: Mutex<Option<mpsc::Receiver<Submission>>>,
    state_listener: OnceLock<Box<dyn Fn() + Send + Sync>>,
    pub(crate) holdings: Mutex<Holdings>,
    sampling: Mutex<Sampling>,
    /// Signalled when a driver finishes discovery.
    discovery_finished: Condvar,
}

/// Who reads what. One lock covers both halves, since a change to either makes new plans.
#[derive(Default)]
struct Sampling {
    drivers: drivers::Drivers,
    watches: watches::WatchRegistry,
}

impl Node {
    pub fn new(settings: NodeSettings, clock: Clock) -> Arc<Self> {
        let (events, unread_events) = mpsc::sync_channel(WAITING_EVENTS);
        let budget = Arc::new(Budget::new(settings.history_bytes));
        Arc::new(Self {
            own: Arc::new(Device::for_node(budget.clone(), clock.clone())),
            clock,
            budget,
            settings: RwLock::new(Arc::new(settings)),
            devices: RwLock::default(),
            fields: RwLock::default(),
            revision: AtomicU64::new(1),
            missed_ticks: AtomicU64::new(0),
            dropped_events: AtomicU64::new(0),
            events,
            unread_events: Mutex::new(Some(unread_events)),
            state_listener: OnceLock::new(),
            holdings: Mutex::default(),
            sampling: Mutex::default(),
            discovery_finished: Condvar::new(),
        })
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn settings(&self) -> Arc<NodeSettings> {
        self.settings.read().clone()
    }

    pub fn reconfigure(&self, settings: NodeSettings) {
        let mut sampling = self.sampling.lock();
        self.budget.resize(settings.history_bytes);
        *self.settings.write() = Arc::new(settings);
        self.replan_all(&mut sampling);
    }

    /// Every device seen since the start, in index order.
    pub fn devices(&self) -> Arc<[Arc<Device>]> {
        self.devices.read().clone()
    }

    pub fn device(&self, index: DeviceIndex) -> Option<Arc<Device>> {
        self.devices.read().get(index.0 as usize).cloned()
    }

    /// The holder of the node's own fields, which has series like a device.
    pub fn own(&self) -> &Arc<Device> {
        &self.own
    }

    /// As [`Node::device`], but [`DeviceIndex::NODE`] gives the holder of the node's own fields.
    pub fn device_or_own(&self, index: DeviceIndex) -> Option<Arc<Device>> {
        if index == DeviceIndex::NODE { Some(self.own.clone()) } else { self.device(index) }
    }

    /// Where a field's values are, as seen from a device: with that device, or with the node.
    pub fn holder_of<'a>(&'a self, field: FieldId, device: &'a Device) -> &'a Device {
        let is_of_node = field.is_derived() && self.fields.read().get(field).is_some_and(FieldInfo::is_of_node);
        if is_of_node { &self.own } else { device }
    }

    /// Stores a made-up reading, even of a field that the holder lacks. Whatever else is read at `at` is then ignored.
    pub fn plant_reading(&self, holder: &Device, field: FieldId, at: Moment, reading: Result<Value, Absence>) {
        if holder.lock().series(field).is_none() {
            let mut sampling = self.sampling.lock();
            holder.lock().support(field, Duration::ZERO);
            self.replan(&mut sampling, holder);
        }
        holder.lock().record(at, &Readings { values: vec![(field, reading)], ..Readings::default() });
    }

    /// The devices that a user named, each once and in order; with no list, every physical device.
    pub fn choose_devices(&self, named: Option<&[DeviceIndex]>) -> anyhow::Result<Vec<DeviceIndex>> {
        let devices = self.devices();
        let Some(named) = named else {
            let physical = devices.iter().filter(|device| device.identity().parent.is_none());
            return Ok(physical.map(|device| device.index).collect());
        };
        if let Some(missing) = named.iter().find(|index| index.0 as usize >= devices.len()) {
            anyhow::bail!("there is no device {missing}; this node has {}", devices.len());
        }
        Ok(BTreeSet::from_iter(named).into_iter().copied().collect())
    }

    /// The device at the far end of a link, if it is one that this node lists.
    pub fn peer_device(&self, link: &Link) -> Option<DeviceIndex> {
        let Peer::Device(address) = link.peer else { return None };
        let is_peer = |info: &DeviceInfo| info.pci == Some(address) && info.partition.is_none();
        self.devices().iter().find(|device| is_peer(&device.identity().info)).map(|device| device.index)
    }

    pub fn fields(&self) -> Arc<FieldTable> {
        self.fields.read().clone()
    }

    /// Changes after a device's identity or the field table has.
    pub fn revision(&self) -> u64 {
        self.revision.load(SeqCst)
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn missed_ticks(&self) -> u64 {
        self.missed_ticks.load(SeqCst)
    }

    /// Events that drivers reported faster than they could be recorded.
    pub fn dropped_events(&self) -> u64 {
        self.dropped_events.load(SeqCst)
    }

    pub(crate) fn take_event_channel(&self) -> Option<(mpsc::SyncSender<Submission>, mpsc::Receiver<Submission>)> {
        Some((self.events.clone(), self.unread_events.lock().take()?))
    }

    pub fn device_by_id(&self, id: &str) -> Option<Arc<Device>> {
        self.devices().iter().find(|device| device.lock().identity.id == id).cloned()
    }

    /// Replaces a plugin's derived fields, all or nothing. Those that keep their name and meaning keep their history.
    pub fn define_fields(&self, plugin: &str, fields: Vec<FieldInfo>) -> anyhow::Result<Vec<FieldId>> {
        let mut sampling = self.sampling.lock();
        let old = self.fields();
        let (new, ids) = old.with_derived(plugin, fields)?;
        let meaning = |field: &FieldInfo| (field.unit.clone(), field.kind, field.scope);
        let kept = |id, was: &FieldInfo| new.get(id).is_some_and(|now| meaning(now) == meaning(was));
        let gone: Vec<_> = old.iter().skip(catalog::HARDWARE_FIELDS).filter(|&(id, was)| !kept(id, was)).collect();
        for holder in self.devices().iter().chain([&self.own]) {
            let mut data = holder.lock();
            gone.iter().for_each(|&(id, _)| data.remove(id, self.clock.now()));
            let is_node = holder.index == DeviceIndex::NODE;
            let held = ids.iter().filter(|&&id| new.get(id).is_some_and(|field| field.is_of_node() == is_node));
            held.for_each(|&id| data.support(id, Duration::ZERO));
        }
        *self.fields.write() = Arc::new(new);
        self.revision.fetch_add(1, SeqCst);
        self.replan_all(&mut sampling);
        Ok(ids)
    }
}
