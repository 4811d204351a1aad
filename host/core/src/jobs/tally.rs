//! Folds one device's samples into a job's figures.

use super::energy::Meter;
use super::report::{DeviceReport, Quantity, Usage};
use super::saved::{SavedRise, SavedTally};
use super::statistics::Accumulator;
use crate::catalog::*;
use crate::store::{Device, DeviceData, lifetime};
use crate::watch::Retention;
use crate::{DeviceIndex, FieldId, Moment, Node};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
enum Input {
    Gauge(Quantity),
    MemoryTotal,
    Energy,
    EccCorrected,
    EccUncorrected,
}

/// Samples of one moment are taken in this order, so the total memory precedes the used, and power the counter.
const INPUTS: [(FieldId, Input); 13] = [
    (MEMORY_TOTAL, Input::MemoryTotal),
    (MEMORY_USED, Input::Gauge(Quantity::MemoryUtilization)),
    (POWER, Input::Gauge(Quantity::Power)),
    (ENERGY, Input::Energy),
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

    /// Slow reads have threads of their own, so they may go on while the device's others hang.
    fn shows_life(self) -> bool {
        use Quantity::*;
        !matches!(self, Self::Energy | Self::Gauge(PcieTransmit | PcieReceive | PcieTotal))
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
        let total = rise.map_or(0.0, |rise| rise.total + if value < rise.last { value } else { value - rise.last });
        *rise = Some(Self { last: value, total });
    }
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    /// Indexes may change at a restart; this does not.
    pub id: String,
    index: u32,
    card: Option<String>,
    simulated: bool,
    observed: Duration,
    gauges: BTreeMap<Quantity, Accumulator>,
    meter: Meter,
    memory_total: Option<f64>,
    peak_memory: Option<u64>,
    ecc_corrected: Option<Rise>,
    ecc_uncorrected: Option<Rise>,
    live: Option<Live>,
}

#[derive(Clone)]
struct Live {
    device: Arc<Device>,
    /// The device itself, unless it is a partition.
    card: Arc<Device>,
    since: Moment,
    /// When each input's last sample was taken.
    taken: [Option<Moment>; INPUTS.len()],
    heard: Option<Moment>,
}

impl Tally {
    pub fn new(id: String) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn index(&self) -> DeviceIndex {
        DeviceIndex(self.index)
    }

    /// The device and its card, once the node lists them.
    pub fn devices(&self) -> Option<[&Arc<Device>; 2]> {
        self.live.as_ref().map(|live| [&live.device, &live.card])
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
        self.live = Some(Live { device, card, since: now, taken: [None; _], heard: None });
    }

    /// Takes in the samples that have arrived since the last call.
    pub fn catch_up(&mut self, period: Duration, now: Moment) {
        let Some(mut live) = self.live.take() else { return };
        let mut samples = Vec::new();
        for (position, &(field, input)) in INPUTS.iter().enumerate() {
            let data = if input.is_card_wide() { live.card.lock() } else { live.device.lock() };
            let since = live.taken[position].map_or(live.since, |taken| taken + Duration::from_micros(1));
            samples.extend(new_samples(&data, field, since, now).into_iter().map(|(at, value)| (at, position, value)));
        }
        samples.sort_by_key(|&(at, position, _)| (at, position));
        let counter_lifetime = live.card.lock().series(ENERGY).map(|series| series.lifetime()).unwrap_or_default();
        for (at, position, value) in samples {
            let input = INPUTS[position].1;
            let before = live.taken[position].replace(at);
            if input.shows_life() {
                self.hear(&mut live, at, period);
            }
            // Someone else's faster watch must not give its stretch of the job more weight.
            let opens_period = before.is_none_or(|before| at >= before.next_tick(period));
            match input {
                Input::Gauge(quantity) => self.add_gauge(quantity, at, value, opens_period, period),
                Input::MemoryTotal => self.memory_total = Some(value).filter(|&total| total > 0.0),
                Input::Energy => self.meter.counter(at, value, counter_lifetime, lifetime(period)),
                Input::EccCorrected => Rise::add(&mut self.ecc_corrected, value),
                Input::EccUncorrected => Rise::add(&mut self.ecc_uncorrected, value),
            }
        }
        self.live = Some(live);
    }

    fn add_gauge(&mut self, quantity: Quantity, at: Moment, mut value: f64, opens_period: bool, period: Duration) {
        if quantity == Quantity::Power {
            self.meter.power(at, value, lifetime(period));
        } else if quantity == Quantity::MemoryUtilization {
            self.peak_memory = self.peak_memory.max(Some(value as u64));
            let Some(total) = self.memory_total else { return };
            value /= total;
        }
        match self.gauges.get_mut(&quantity) {
            Some(gauge) if !opens_period => gauge.widen(value),
            _ => self.gauges.entry(quantity).or_default().add(value),
        }
    }

    fn hear(&mut self, live: &mut Live, at: Moment, period: Duration) {
        let gap = at.since(live.heard.unwrap_or(live.since));
        if gap <= lifetime(period) {
            self.observed += gap;
        }
        live.heard = live.heard.max(Some(at));
    }

    /// Counts the time since the last sample, and lets go of the device.
    pub fn close(&mut self, period: Duration, now: Moment) {
        let Some(mut live) = self.live.take() else { return };
        if live.heard.is_some() {
            self.hear(&mut live, now, period);
        }
        self.meter.settle(now, lifetime(period));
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

fn new_samples(data: &DeviceData, field: FieldId, since: Moment, now: Moment) -> Vec<(Moment, f64)> {
    let field = data.stand_in(field);
    let history = data.series(field).into_iter().flat_map(|series| series.history(since, Retention::ALL, now));
    let mut samples: Vec<_> = history.take_while(|&(at, _)| at <= now).collect();
    // With no memory to spare for history, the latest value is all there is.
    if samples.is_empty() {
        let latest = data.latest(field, now).ok().filter(|sample| (since..=now).contains(&sample.at));
        samples.extend(latest.and_then(|sample| Some((sample.at, sample.value.number()?))));
    }
    samples
}

impl From<Tally> for SavedTally {
    fn from(tally: Tally) -> Self {
        let save = |Rise { last, total }| SavedRise { last, total };
        Self {
            id: tally.id,
            index: tally.index,
            card: tally.card,
            simulated: tally.simulated,
            observed: tally.observed,
            gauges: tally.gauges.into_iter().map(|(quantity, gauge)| (quantity, gauge.into())).collect(),
            meter: tally.meter.into(),
            memory_total: tally.memory_total,
            peak_memory: tally.peak_memory,
            ecc_corrected: tally.ecc_corrected.map(save),
            ecc_uncorrected: tally.ecc_uncorrected.map(save),
        }
    }
}

impl From<SavedTally> for Tally {
    fn from(saved: SavedTally) -> Self {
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
            live: None,
        }
    }
}
