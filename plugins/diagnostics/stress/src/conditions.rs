//! What the device's own readings say of a stretch under load.

use accelmon_sdk::{Findings, Outcome, compute, smi};

const SENSORS: [&str; 3] = ["temperature_edge", "temperature_junction", "temperature_memory"];
const THROTTLES: [&str; 4] = ["power", "thermal", "current", "hardware"];

pub struct Conditions {
    device: u32,
    ecc_before: [Option<f64>; 2],
    watts: Option<f64>,
    celsius: Option<f64>,
    looks: u32,
    throttled: [u32; THROTTLES.len()],
}

impl Conditions {
    pub fn before(device: u32) -> Self {
        Self { device, ecc_before: ecc(device), watts: None, celsius: None, looks: 0, throttled: Default::default() }
    }

    pub fn look(&mut self) {
        let read = |field: &str| smi::value(self.device, field).ok();
        self.watts = self.watts.into_iter().chain(read("power")).reduce(f64::max);
        self.celsius = self.celsius.into_iter().chain(SENSORS.into_iter().filter_map(read)).reduce(f64::max);
        self.looks += 1;
        for (reason, count) in THROTTLES.iter().zip(&mut self.throttled) {
            *count += u32::from(read(&format!("throttled_{reason}")) == Some(1.0));
        }
    }

    /// Corrected and uncorrected errors since the start.
    pub fn new_ecc_errors(&self) -> [u64; 2] {
        let now = ecc(self.device);
        [0, 1].map(|at| now[at].zip(self.ecc_before[at]).map_or(0, |(now, was)| (now - was) as u64))
    }

    /// Adds measurements and ECC errors to the findings, and sums the readings up in words.
    pub fn report(&self, findings: &mut Findings) -> Vec<String> {
        let mut words = Vec::new();
        for (name, peak, unit, symbol) in
            [("peak_power", self.watts, "watts", "W"), ("peak_temperature", self.celsius, "celsius", "C")]
        {
            let Some(peak) = peak else { continue };
            findings.measure(name, peak, unit);
            words.push(format!("up to {peak:.0} {symbol}"));
        }
        for (reason, count) in THROTTLES.iter().zip(self.throttled).filter(|&(_, count)| count > 0) {
            let share = f64::from(count) / f64::from(self.looks);
            findings.measure(&format!("throttled_{reason}"), share, "ratio");
            words.push(format!("{reason} throttling {:.0}% of the time", share * 100.0));
        }
        let [corrected, uncorrected] = self.new_ecc_errors();
        if uncorrected > 0 {
            let reason = format!("uncorrected ECC errors under load: {uncorrected}");
            findings
                .add(compute::hardware_fault(reason, "drain the device and reset it; replace it if this comes back"));
        }
        if corrected > 0 {
            let reason = format!("corrected ECC errors under load: {corrected}");
            findings.add(Outcome::warn(reason).action("run vram at level 3, and watch the count"));
        }
        words
    }
}

fn ecc(device: u32) -> [Option<f64>; 2] {
    ["ecc_errors_corrected", "ecc_errors_uncorrected"].map(|field| smi::value(device, field).ok())
}
