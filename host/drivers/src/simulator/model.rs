//! One simulated device: a load that changes with time, and the readings that follow from it.

use super::SimulatedFault;
use accelmon_core::catalog::*;
use accelmon_core::driver::Readings;
use accelmon_core::health::{EventClass, Occurrence, kind};
use accelmon_core::reading::Process;
use accelmon_core::{FieldId, Moment};
use std::f64::consts::TAU;

pub const CRITICAL_TEMPERATURES: [(FieldId, f64); 3] =
    [(TEMPERATURE_EDGE, 100.0), (TEMPERATURE_JUNCTION, 110.0), (TEMPERATURE_MEMORY, 105.0)];
const IDLE_WATTS: f64 = 62.0;
const CAP_WATTS: f64 = 450.0;
const MEMORY_BYTES: f64 = (64u64 << 30) as f64;
const IDLE_MEMORY_BYTES: f64 = (12 << 20) as f64;
const PEAK_CLOCK_HERTZ: f64 = 2100e6;
const IDLE_CLOCK_HERTZ: f64 = 500e6;
const MEMORY_CLOCK_HERTZ: f64 = 1600e6;
/// The heat sink's time constant.
const THERMAL_SECONDS: f64 = 12.0;
/// Above the highest pid that Linux gives out, so that no real process is meant.
const FIRST_PID: u32 = 5_000_000;

pub struct Model {
    position: usize,
    pub faults: Vec<SimulatedFault>,
    /// While there are any, the device has no load.
    pub pauses: usize,
    pub level: String,
    started: Moment,
    updated: Moment,
    /// The load as the heat sink feels it.
    warmth: f64,
    joules: f64,
    fabric_bytes: f64,
    thermal_throttle_seconds: f64,
    replays: f64,
    ecc_bursts: f64,
    /// Reported with the next read.
    pub events: Vec<Occurrence>,
}

impl Model {
    pub fn new(position: usize, now: Moment) -> Self {
        let cold = Self {
            position,
            faults: Vec::new(),
            pauses: 0,
            level: "auto".into(),
            started: now,
            updated: now,
            warmth: 0.0,
            joules: 0.0,
            fabric_bytes: 0.0,
            thermal_throttle_seconds: 0.0,
            replays: 0.0,
            ecc_bursts: 0.0,
            events: Vec::new(),
        };
        Self { warmth: cold.load(now), ..cold }
    }

    pub fn has(&self, fault: SimulatedFault) -> bool {
        self.faults.contains(&fault)
    }

    pub fn inject(&mut self, fault: SimulatedFault, now: Moment) {
        self.advance(now);
        self.events.extend(match fault {
            SimulatedFault::Ecc => {
                Some(Occurrence::new(kind::RAS, EventClass::Hardware, "uncorrected errors in the umc block: 1"))
            }
            SimulatedFault::Hot => {
                Some(Occurrence::new(kind::THERMAL, EventClass::Notice, "the GPU slows down for heat"))
            }
            SimulatedFault::PcieDowngrade => {
                Some(Occurrence::new(kind::AER, EventClass::Notice, "a corrected PCIe error"))
            }
            _ => None,
        });
        match fault {
            SimulatedFault::Clear => {
                self.faults.clear();
                self.ecc_bursts = 0.0;
            }
            SimulatedFault::Ecc => self.ecc_bursts += 1.0,
            _ if self.has(fault) => {}
            _ => self.faults.push(fault),
        }
    }

    /// Of every eight devices, four train in step, two serve requests, one runs short jobs and one is idle.
    fn load(&self, at: Moment) -> f64 {
        let seconds = at.since(self.started).as_secs_f64();
        let wave = |period: f64| (TAU * seconds / period + self.position as f64 * 1.7).sin();
        let load = match self.position % 8 {
            _ if self.pauses > 0 => 0.0,
            0..=3 if seconds % 40.0 > 36.0 => 0.2 + 0.05 * wave(1.3),
            0..=3 => 0.93 + 0.04 * wave(7.0) + 0.02 * wave(2.3),
            4 | 5 => 0.5 + 0.25 * wave(53.0) + 0.12 * wave(5.9) + 0.05 * wave(1.7),
            6 if seconds % 60.0 < 35.0 => 0.75 + 0.1 * wave(9.0),
            _ => 0.0,
        };
        (load * 100.0).round() / 100.0
    }

    fn clock_share(&self) -> f64 {
        if self.has(SimulatedFault::Throttled) || self.has(SimulatedFault::Hot) { 0.45 } else { 1.0 }
    }

    /// The core's and the memory's.
    fn clocks(&self, load: f64) -> (f64, f64) {
        let (core, memory) = match self.level.as_str() {
            "profile_peak" => (PEAK_CLOCK_HERTZ, MEMORY_CLOCK_HERTZ),
            "profile_standard" => (PEAK_CLOCK_HERTZ * 0.75, MEMORY_CLOCK_HERTZ * 0.75),
            "profile_min_mclk" => (PEAK_CLOCK_HERTZ * 0.75, MEMORY_CLOCK_HERTZ * 0.25),
            "profile_min_sclk" => return (IDLE_CLOCK_HERTZ, MEMORY_CLOCK_HERTZ * 0.75),
            _ if load > 0.0 => (PEAK_CLOCK_HERTZ - 2e8 * load, MEMORY_CLOCK_HERTZ),
            _ => return (IDLE_CLOCK_HERTZ, MEMORY_CLOCK_HERTZ),
        };
        ((core * self.clock_share()).round(), memory)
    }

    fn watts(&self, load: f64) -> f64 {
        IDLE_WATTS + (CAP_WATTS - IDLE_WATTS) * load * self.clock_share()
    }

    fn advance(&mut self, now: Moment) {
        let seconds = now.since(self.updated).as_secs_f64();
        let load = self.load(self.updated).midpoint(self.load(now));
        self.warmth += (load - self.warmth) * (1.0 - (-seconds / THERMAL_SECONDS).exp());
        self.joules += self.watts(load) * seconds;
        self.fabric_bytes += if self.position % 8 < 4 { 40e9 * load * seconds } else { 0.0 };
        self.thermal_throttle_seconds += f64::from(self.has(SimulatedFault::Hot)) * seconds;
        self.replays += f64::from(self.has(SimulatedFault::PcieDowngrade)) * 25.0 * seconds;
        self.updated = now;
    }

    /// Every field that the device has.
    pub fn read(&mut self, now: Moment, readings: &mut Readings) {
        self.advance(now);
        let load = self.load(now);
        let hot = self.has(SimulatedFault::Hot);
        let downgraded = self.has(SimulatedFault::PcieDowngrade);
        let busy = load > 0.0;
        let held = if busy { (20 + 4 * (self.position as u64 % 8)) << 30 } else { 0 };
        let edge = if hot { 103.0 } else { (33.0 + (self.position % 3) as f64 + 34.0 * self.warmth).round() };
        let duty = if hot { 1.0 } else { (25.0 + 50.0 * self.warmth).round() / 100.0 };
        let corrected = 12.0 * self.ecc_bursts;
        let uncorrected = self.ecc_bursts;
        let link_share = if downgraded { 0.125 } else { 1.0 };
        let numbers = [
            (TEMPERATURE_EDGE, edge),
            (TEMPERATURE_JUNCTION, edge + if hot { 14.0 } else { (2.0 + 12.0 * load).round() }),
            (TEMPERATURE_MEMORY, edge + 4.0),
            (POWER, (self.watts(load) * 10.0).round() / 10.0),
            (POWER_LIMIT, CAP_WATTS),
            (ENERGY, self.joules.round()),
            (const { VOLTAGE.of("core") }, (700.0 + 250.0 * load * self.clock_share()).round() / 1000.0),
            (CLOCK_CORE, self.clocks(load).0),
            (CLOCK_MEMORY, self.clocks(load).1),
            (const { CLOCK_MAX.of("core") }, PEAK_CLOCK_HERTZ),
            (const { CLOCK_MAX.of("memory") }, MEMORY_CLOCK_HERTZ),
            (const { FAN_SPEED.of("0") }, (4200.0 * duty).round()),
            (const { FAN_DUTY.of("0") }, duty),
            (UTILIZATION, load),
            (MEMORY_ACTIVITY, (load * 60.0).round() / 100.0),
            (const { COUNTED_CACHE.of("hits") }, (6e9 * load).round()),
            (const { COUNTED_CACHE.of("misses") }, (2e9 * load).round()),
            (MEMORY_USED, IDLE_MEMORY_BYTES + held as f64),
            (MEMORY_TOTAL, MEMORY_BYTES),
            (const { THROTTLED.of("power") }, 0.0),
            (const { THROTTLED.of("thermal") }, hot.into()),
            (const { THROTTLED.of("hardware") }, self.has(SimulatedFault::Throttled).into()),
            (const { THROTTLE_TIME.of("thermal") }, self.thermal_throttle_seconds),
            (PCIE_SPEED, if downgraded { 8e9 } else { 16e9 }),
            (PCIE_SPEED_MAX, 16e9),
            (PCIE_WIDTH, if downgraded { 4.0 } else { 16.0 }),
            (PCIE_WIDTH_MAX, 16.0),
            (PCIE_REPLAYS, self.replays.ceil()),
            (const { PCIE_THROUGHPUT.of("transmit") }, (1.2e9 * load * link_share).round()),
            (const { PCIE_THROUGHPUT.of("receive") }, (6e9 * load * link_share).round()),
            (const { FABRIC_TRAFFIC.of("read") }, self.fabric_bytes.round()),
            (const { FABRIC_TRAFFIC.of("written") }, (self.fabric_bytes * 0.9).round()),
            (const { ECC_ERRORS.of("corrected") }, corrected),
            (const { ECC_ERRORS.of("uncorrected") }, uncorrected),
            (const { ECC_CORRECTED.of("umc") }, corrected),
            (const { ECC_UNCORRECTED.of("umc") }, uncorrected),
            (const { BAD_PAGES.of("retired") }, 0.0),
            (const { BAD_PAGES.of("pending") }, uncorrected),
        ];
        numbers.into_iter().for_each(|(field, value)| readings.number(field, Ok(value)));
        readings.text(PERFORMANCE_LEVEL, Ok(self.level.as_str()));
        let process = Process { pid: FIRST_PID + self.position as u32, memory: Some(held) };
        readings.processes(Ok((busy || self.has(SimulatedFault::Busy)).then_some(process).into_iter().collect()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    fn value(readings: &Readings, wanted: FieldId) -> f64 {
        let (_, reading) = readings.values.iter().find(|(field, _)| *field == wanted).unwrap();
        reading.as_ref().unwrap().number().unwrap()
    }

    #[test]
    fn a_healthy_device_stays_within_its_limits_and_its_energy_adds_up() {
        for position in 0..8 {
            let mut model = Model::new(position, Moment::now());
            let mut joules = 0.0;
            let mut readings = Readings::default();
            for tenth in 1..=3000 {
                readings.clear();
                model.read(model.started + Duration::from_millis(100 * tenth), &mut readings);
                joules += value(&readings, POWER) / 10.0;
                assert!(value(&readings, POWER) <= CAP_WATTS && value(&readings, TEMPERATURE_JUNCTION) < 90.0);
                assert!((0.0..=1.0).contains(&value(&readings, UTILIZATION)));
            }
            assert!((value(&readings, ENERGY) / joules - 1.0).abs() < 0.01);
        }
    }
}
