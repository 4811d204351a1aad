//! The latest value and bounded history of every series. Readers come here, never to the hardware.

mod history;
mod series;

pub use history::Budget;
pub use series::{Series, lifetime};

use crate::driver::Readings;
use crate::reading::Process;
use crate::watch::Demand;
use crate::{
    Absence, Clock, DeviceIndex, DeviceInfo, DeviceState, FieldId, Moment, Sample, StateReason, Value, catalog,
};
use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;
use std::time::Duration;

/// A device and all of its series.
pub struct Device {
    pub index: DeviceIndex,
    /// The driver that reads it.
    pub driver: &'static str,
    clock: Clock,
    data: Mutex<DeviceData>,
}

/// How a device is known to users.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    /// Unique on the node: the UUID, else the PCI address, with the chip or partition where those are shared.
    pub id: String,
    pub parent: Option<DeviceIndex>,
    pub info: DeviceInfo,
}

/// A device's contents, under its lock. Sampling of the device waits while this is held.
pub struct DeviceData {
    pub identity: Arc<Identity>,
    pub state: DeviceState,
    /// Why it is not up.
    pub reason: StateReason,
    /// Since when it has not been up. A release does not count.
    pub down_since: Option<Moment>,
    opened: bool,
    is_node: bool,
    series: Vec<Option<Box<Series>>>,
    processes: Vec<Process>,
    budget: Arc<Budget>,
}

impl Device {
    pub(crate) fn new(
        index: DeviceIndex,
        driver: &'static str,
        identity: Identity,
        budget: Arc<Budget>,
        clock: Clock,
    ) -> Self {
        let data = DeviceData {
            identity: Arc::new(identity),
            state: DeviceState::Unreachable,
            reason: StateReason::None,
            down_since: None,
            opened: false,
            is_node: false,
            series: Vec::new(),
            processes: Vec::new(),
            budget,
        };
        Self { index, driver, clock, data: Mutex::new(data) }
    }

    /// The holder of the node's own fields. It is always up.
    pub(crate) fn for_node(budget: Arc<Budget>, clock: Clock) -> Self {
        let identity = Identity { id: String::new(), parent: None, info: DeviceInfo::default() };
        let node = Self::new(DeviceIndex::NODE, "", identity, budget, clock);
        let mut data = node.lock();
        data.state = DeviceState::Up;
        data.opened = true;
        data.is_node = true;
        drop(data);
        node
    }

    pub fn lock(&self) -> MutexGuard<'_, DeviceData> {
        self.data.lock()
    }

    pub fn identity(&self) -> Arc<Identity> {
        self.lock().identity.clone()
    }

    pub fn latest(&self, field: FieldId) -> Result<Sample, Absence> {
        self.lock().latest(field, self.clock.now())
    }
}

impl DeviceData {
    /// The current value of a field. A sample that is too old gives `Absence::Stale`.
    pub fn latest(&self, field: FieldId, now: Moment) -> Result<Sample, Absence> {
        if field == catalog::UP && !self.is_node {
            return Ok(Sample { at: now, value: Value::Number(f64::from(self.state.is_up())) });
        }
        match self.state {
            DeviceState::Lost => Err(Absence::Lost),
            DeviceState::Suspended => Err(Absence::Suspended),
            // A device that never opened has not said what it supports.
            _ if !self.opened => Err(Absence::Error),
            _ => self.series(field).ok_or(Absence::Unsupported)?.latest(now),
        }
    }

    /// `None` where the device has no such field.
    pub fn series(&self, field: FieldId) -> Option<&Series> {
        self.series.get(field.index())?.as_deref()
    }

    /// The field to read in place of `field`, for callers that show a single temperature. On a device without an edge
    /// sensor, the junction's takes its place.
    pub fn stand_in(&self, field: FieldId) -> FieldId {
        let lacks_edge = field == catalog::TEMPERATURE_EDGE && self.series(field).is_none();
        if lacks_edge { catalog::TEMPERATURE_JUNCTION } else { field }
    }

    pub fn processes(&self, now: Moment) -> Result<&[Process], Absence> {
        self.latest(catalog::PROCESSES, now).map(|_| self.processes.as_slice())
    }

    pub fn stored_samples(&self) -> usize {
        self.series.iter().flatten().map(|series| series.stored_samples()).sum()
    }

    /// Stores what was read. Fields that the device did not announce are ignored.
    pub fn record(&mut self, at: Moment, readings: &Readings) {
        for (field, reading) in &readings.values {
            if let Some(Some(series)) = self.series.get_mut(field.index()) {
                series.record(at, reading, &self.budget);
            }
        }
        if let Some(processes) = &readings.processes {
            self.processes.clone_from(processes);
        }
    }

    /// Makes the hardware series match what the driver announced. Those that stay keep their history.
    pub(crate) fn announce(&mut self, fields: &[(FieldId, Duration)], now: Moment) {
        self.support(catalog::UP, Duration::ZERO);
        for &(field, floor) in fields.iter().filter(|(field, _)| !field.is_derived()) {
            self.support(field, floor);
        }
        if !fields.is_empty() {
            self.opened = true;
            for field in (0..catalog::HARDWARE_FIELDS as u16).map(FieldId) {
                let is_announced = fields.iter().any(|&(id, _)| id == field);
                if !is_announced && field != catalog::UP {
                    self.remove(field, now);
                }
            }
        }
    }

    pub(crate) fn support(&mut self, field: FieldId, floor: Duration) {
        if self.series.len() <= field.index() {
            self.series.resize_with(field.index() + 1, || None);
        }
        self.series[field.index()].get_or_insert_default().floor = floor;
    }

    pub(crate) fn remove(&mut self, field: FieldId, now: Moment) {
        if let Some(mut series) = self.series.get_mut(field.index()).and_then(Option::take) {
            series.trim_to(&[], now, &self.budget);
        }
    }

    pub(crate) fn set_state(&mut self, state: DeviceState, reason: StateReason, now: Moment) {
        self.state = state;
        self.reason = reason;
        let mut readings = Readings::default();
        readings.number(catalog::UP, Ok(f64::from(state.is_up())));
        self.record(now, &readings);
    }

    /// Gives each series its demand, and returns the period of each hardware field.
    pub(crate) fn apply(&mut self, now: Moment, demand: impl Fn(FieldId) -> Demand) -> Vec<(FieldId, Duration)> {
        let mut plan = Vec::new();
        for (field, series) in (0..).map(FieldId).zip(&mut self.series) {
            let Some(series) = series else { continue };
            series.set_demand(demand(field), now, &self.budget);
            if field != catalog::UP
                && !field.is_derived()
                && let Some(period) = series.period()
            {
                plan.push((field, period));
            }
        }
        plan
    }
}
