//! Turns the live watches into one plan for each device.

use super::{Node, Sampling};
use crate::catalog::TEMPERATURE_EDGE;
use crate::store::Device;
use crate::watch::{Demand, MIN_PERIOD, Retention, WatchSpec};
use crate::{DeviceIndex, FieldId};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

#[derive(Default)]
pub(super) struct WatchRegistry {
    specs: BTreeMap<u64, WatchSpec>,
    /// Those of `specs` that come from the config or a sidecar.
    configured: BTreeSet<u64>,
    /// What is kept of every series.
    retentions: BTreeMap<u64, Retention>,
    next_id: u64,
    listener: Option<Box<dyn Fn() + Send>>,
}

/// Keeps fields sampled until it is dropped.
#[must_use]
pub struct Watch {
    node: Weak<Node>,
    id: u64,
}

impl Node {
    pub fn watch(self: &Arc<Self>, spec: WatchSpec) -> Watch {
        self.add_watch(spec, false)
    }

    /// A watch that the operator has set, and that sinks therefore follow.
    pub fn watch_as_configured(self: &Arc<Self>, spec: WatchSpec) -> Watch {
        self.add_watch(spec, true)
    }

    /// Keeps the history of every series, those of later devices and fields included.
    pub fn retain_all(self: &Arc<Self>, retention: Retention) -> Watch {
        let mut sampling = self.sampling.lock();
        sampling.watches.next_id += 1;
        let id = sampling.watches.next_id;
        sampling.watches.retentions.insert(id, retention);
        self.replan_all(&mut sampling);
        Watch { node: Arc::downgrade(self), id }
    }

    fn add_watch(self: &Arc<Self>, mut spec: WatchSpec, is_configured: bool) -> Watch {
        spec.fields.sort_unstable();
        spec.devices.iter_mut().for_each(|devices| devices.sort_unstable());
        let mut sampling = self.sampling.lock();
        sampling.watches.next_id += 1;
        let id = sampling.watches.next_id;
        sampling.watches.specs.insert(id, spec.clone());
        if is_configured {
            sampling.watches.configured.insert(id);
        }
        self.watches_changed(&mut sampling, &spec);
        Watch { node: Arc::downgrade(self), id }
    }

    /// The shortest period at which any of these fields is watched.
    pub fn watched_period(&self, fields: &[FieldId]) -> Option<Duration> {
        let sampling = self.sampling.lock();
        let watching = sampling.watches.specs.values().filter(|spec| fields.iter().any(|&id| spec.has_field(id)));
        watching.map(|spec| spec.period.max(MIN_PERIOD)).min()
    }

    /// Sets what is called when a watch on a derived field starts or ends. It must not call into the node.
    pub fn on_derived_watch(&self, listener: impl Fn() + Send + 'static) {
        self.sampling.lock().watches.listener = Some(Box::new(listener));
    }

    fn watches_changed(&self, sampling: &mut Sampling, spec: &WatchSpec) {
        self.devices().iter().filter(|device| spec.has_device(device)).for_each(|device| self.replan(sampling, device));
        let has_derived = spec.fields.iter().any(|id| id.is_derived());
        if !has_derived {
            return;
        }
        self.replan(sampling, &self.own);
        if let Some(listener) = &sampling.watches.listener {
            listener();
        }
    }

    pub(super) fn replan_all(&self, sampling: &mut Sampling) {
        self.devices().iter().chain([&self.own]).for_each(|holder| self.replan(sampling, holder));
    }

    pub(super) fn replan(&self, sampling: &mut Sampling, device: &Device) {
        let watches = &sampling.watches;
        let specs: Vec<_> = watches.specs.iter().filter(|(_, spec)| spec.has_device(device)).collect();
        let settings = self.settings();
        let temperature = device.lock().stand_in(TEMPERATURE_EDGE);
        let periods = device.lock().apply(self.clock.now(), |field| {
            let mut demand = Demand::default();
            if !field.is_derived() {
                demand.add_configured(settings.period, Retention::for_age(settings.history));
            }
            let wants =
                |spec: &WatchSpec| spec.has_field(field) || (field == temperature && spec.has_field(TEMPERATURE_EDGE));
            for (id, spec) in specs.iter().filter(|(_, spec)| wants(spec)) {
                if watches.configured.contains(id) {
                    demand.add_configured(spec.period, spec.retention);
                } else {
                    demand.add(spec.period, spec.retention);
                }
            }
            watches.retentions.values().for_each(|&retention| demand.retain(retention));
            demand
        });
        sampling.drivers.send_plan(device.index, periods);
    }
}

impl WatchSpec {
    /// A watch that names one of the node's fields has it, whichever devices it names.
    fn has_device(&self, device: &Device) -> bool {
        let is_named = self.devices.as_ref().is_none_or(|devices| devices.binary_search(&device.index).is_ok());
        is_named || device.index == DeviceIndex::NODE
    }

    fn has_field(&self, field: FieldId) -> bool {
        self.fields.binary_search(&field).is_ok()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Some(node) = self.node.upgrade() else { return };
        let mut sampling = node.sampling.lock();
        sampling.watches.configured.remove(&self.id);
        if sampling.watches.retentions.remove(&self.id).is_some() {
            node.replan_all(&mut sampling);
        }
        if let Some(spec) = sampling.watches.specs.remove(&self.id) {
            node.watches_changed(&mut sampling, &spec);
        }
    }
}
