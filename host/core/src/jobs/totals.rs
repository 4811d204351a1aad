//! Folds one device's samples into a job's figures.

use super::report::{DeviceReport, Quantity, Usage};
use super::saved::{SavedRise, SavedTotals};
use crate::catalog::*;
use crate::store::{Device, lifetime};
use crate::usage::{Accumulator, EnergyMeter, SampleCursor};
use crate::{DeviceIndex, FieldId, Moment, Node};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
enum Input {
    Gauge(Quantity),
    MemoryTotal,
    EccCorrected,
    EccUncorrected,
}

/// Samples of one moment are taken in this order, so the total memory precedes the used.
const INPUTS: [(FieldId, Input); 12] = [
    (MEMORY_TOTAL, Input::MemoryTotal),
    (MEMORY_USED, Input::Gauge(Quantity::MemoryUtilization)),
    (POWER, Input::Gauge(Quantity::Power)),
    (UTILIZATION, Input::Gauge(Quantity::Utilization)),
    (CLOCK_CORE, Input::Gauge(Quantity::ClockCore)),
    (CLOCK_MEMORY, Input::Gauge(Quantity::ClockMemory)),
    (TEMPERATURE_EDGE, Input::Gauge(Quantity::Temperature)),
    (PCIE_THROUGHPUT.of("transmit"), Input::Gauge(Quantity::PcieTransmit)),
    (PCIE_THROUGHPUT.of("receive"), Input::Gauge(Quantity::PcieReceive)),
    (PCIE_BANDWIDTH, Input::Gauge(Quantity::PcieTotal)),
    (ECC_ERRORS.of("corrected"), Input::EccCorrected),
    (ECC_ERRORS.of("uncorrected"), Input::EccUncorrected),
];

/// The fields that a job has sampled at its own period. Counters lose nothing at the node's.
pub(super) fn gauge_fields() -> Vec<FieldId> {
    let gauges = INPUTS.iter().filter(|(_, input)| matches!(input, Input::Gauge(_)));
    gauges.map(|&(field, _)| field).collect()
}

impl Input {
    fn is_card_wide(self) -> bool {
        match self {
            Self::Gauge(quantity) => quantity.is_card_wide(),
            other => other != Self::MemoryTotal,
        }
    }

    /// Whether a reading shows the device to be alive. A slow one does not, since its thread may go on while the
    /// device's other reads hang.
    fn shows_life(self) -> bool {
        use Quantity::*;
        !matches!(self, Self::Gauge(PcieTransmit | PcieReceive | PcieTotal))
    }
}

/// How far a counter has risen. A fall is a reset, so all that it shows after one is new.
#[derive(Clone, Copy)]
struct Rise {
    last: f64,
    total: f64,
}

impl Rise {
    fn add(rise: &mut Option<Self>, value: f64) {
        let total = match rise {
            None => 0.0,
            Some(rise) if value < rise.last => rise.total + value,
            Some(rise) => rise.total + (value - rise.last),
        };
        *rise = Some(Self { last: value, total });
    }
}

#[derive(Clone, Default)]
pub(super) struct DeviceTotals {
    /// The device's id. Unlike its index, this stays the same across restarts.
    pub id: String,
    index: u32,
    card: Option<String>,
    simulated: bool,
    observed: Duration,
    gauges: BTreeMap<Quantity, Accumulator>,
    meter: EnergyMeter,
    memory_total: Option<f64>,
    peak_memory: Option<u64>,
    ecc_corrected: Option<Rise>,
    ecc_uncorrected: Option<Rise>,
    attached: Option<AttachedDevice>,
}

#[derive(Clone)]
struct AttachedDevice {
    device: Arc<Device>,
    /// The device itself, unless it is a partition.
    card: Arc<Device>,
    since: Moment,
    cursors: [SampleCursor; INPUTS.len()],
    /// When each input's last sample was taken.
    last_sampled: [Option<Moment>; INPUTS.len()],
    /// When the device last gave a reading that shows it to be alive.
    last_alive: Option<Moment>,
}

impl DeviceTotals {
    pub fn new(id: String) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn index(&self) -> DeviceIndex {
        DeviceIndex(self.index)
    }

    /// The device and its card, once the node lists them.
    pub fn devices(&self) -> Option<[&Arc<Device>; 2]> {
        self.attached.as_ref().map(|attached| [&attached.device, &attached.card])
    }

    /// Begins to count from `now`, if the node has the device.
    pub fn attach(&mut self, node: &Node, now: Moment) {
        let Some(device) = node.device_by_id(&self.id) else {
            return;
        };
        let identity = device.identity();
        let parent = identity.parent.and_then(|parent| node.device(parent));
        self.index = device.index.0;
        self.simulated = identity.info.simulated;
        self.card = parent.as_ref().map(|card| card.identity().id.clone());
        self.meter.begin(now);
        let card = parent.unwrap_or_else(|| device.clone());
        let cursors = [SampleCursor::starting_at(now); _];
        self.attached =
            Some(AttachedDevice { device, card, since: now, cursors, last_sampled: [None; _], last_alive: None });
    }

    /// Takes in the samples that have arrived since the last call.
    pub fn catch_up(&mut self, period: Duration, now: Moment) {
        let Some(mut attached) = self.attached.take() else { return };
        let mut samples = Vec::new();
        for (position, &(field, input)) in INPUTS.iter().enumerate() {
            let data = if input.is_card_wide() { attached.card.lock() } else { attached.device.lock() };
            let new = attached.cursors[position].take(&data, data.stand_in(field), now);
            samples.extend(new.into_iter().map(|(at, value)| (at, position, value)));
        }
        samples.sort_by_key(|&(at, position, _)| (at, position));
        self.meter.catch_up(&attached.card, period, now);
        for (at, position, value) in samples {
            let input = INPUTS[position].1;
            let before = attached.last_sampled[position].replace(at);
            if input.shows_life() {
                self.count_observed_time(&mut attached, at, period);
            }
            // Someone else's faster watch must not give its stretch of the job more weight.
            let opens_period = before.is_none_or(|before| at >= before.next_tick(period));
            match input {
                Input::Gauge(quantity) => self.add_gauge(quantity, value, opens_period),
                Input::MemoryTotal => self.memory_total = Some(value).filter(|&total| total > 0.0),
                Input::EccCorrected => Rise::add(&mut self.ecc_corrected, value),
                Input::EccUncorrected => Rise::add(&mut self.ecc_uncorrected, value),
            }
        }
        self.attached = Some(attached);
    }

    fn add_gauge(&mut self, quantity: Quantity, mut value: f64, opens_period: bool) {
        if quantity == Quantity::MemoryUtilization {
            self.peak_memory = self.peak_memory.max(Some(value as u64));
            let Some(total) = self.memory_total else { return };
            value /= total;
        }
        match self.gauges.get_mut(&quantity) {
            Some(gauge) if !opens_period => gauge.widen(value),
            _ => self.gauges.entry(quantity).or_default().add(value),
        }
    }

    fn count_observed_time(&mut self, attached: &mut AttachedDevice, at: Moment, period: Duration) {
        let gap = at.since(attached.last_alive.unwrap_or(attached.since));
        if gap <= lifetime(period) {
            self.observed += gap;
        }
        attached.last_alive = attached.last_alive.max(Some(at));
    }

    /// Counts the time since the last sample, and lets go of the device.
    pub fn close(&mut self, period: Duration, now: Moment) {
        let Some(mut attached) = self.attached.take() else { return };
        if attached.last_alive.is_some() {
            self.count_observed_time(&mut attached, now, period);
        }
        self.meter.end(period, now);
    }

    pub fn report(&self, elapsed: Duration) -> DeviceReport {
        let statistics = self.gauges.iter().filter_map(|(&quantity, gauge)| Some((quantity, gauge.statistics()?)));
        let usage = Usage {
            unobserved_seconds: elapsed.saturating_sub(self.observed).as_secs_f64(),
            energy: self.meter.energy(),
            ecc_corrected: self.ecc_corrected.map(|rise| rise.total as u64),
            ecc_uncorrected: self.ecc_uncorrected.map(|rise| rise.total as u64),
            peak_memory_bytes: self.peak_memory,
            statistics: statistics.collect(),
        };
        let id = self.id.clone();
        let card = self.card.clone();
        DeviceReport { index: self.index(), id, card, simulated: self.simulated, usage }
    }
}

impl From<DeviceTotals> for SavedTotals {
    fn from(totals: DeviceTotals) -> Self {
        let save = |Rise { last, total }| SavedRise { last, total };
        Self {
            id: totals.id,
            index: totals.index,
            card: totals.card,
            simulated: totals.simulated,
            observed: totals.observed,
            gauges: totals.gauges.into_iter().map(|(quantity, gauge)| (quantity, gauge.into())).collect(),
            meter: totals.meter.into(),
            memory_total: totals.memory_total,
            peak_memory: totals.peak_memory,
            ecc_corrected: totals.ecc_corrected.map(save),
            ecc_uncorrected: totals.ecc_uncorrected.map(save),
        }
    }
}

impl From<SavedTotals> for DeviceTotals {
    fn from(saved: SavedTotals) -> Self {
        let restore = |SavedRise { last, total }| Rise { last, total };
        Self {
            id: saved.id,
            index: saved.index,
            card: saved.card,
            simulated: saved.simulated,
            observed: saved.observed,
            gauges: saved.gauges.into_iter().map(|(quantity, gauge)| (quantity, gauge.into())).collect(),
            meter: saved.meter.into(),
            memory_total: saved.memory_total,
            peak_memory: saved.peak_memory,
            ecc_corrected: saved.ecc_corrected.map(restore),
            ecc_uncorrected: saved.ecc_uncorrected.map(restore),
            attached: None,
        }
    }
}
