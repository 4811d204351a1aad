//! What the device's own readings say of a stretch under load.

use accelmon_sdk::{Findings, Outcome, compute, smi};

const SENSORS: [&str; 3] = ["temperature_edge", "temperature_junction", "temperature_memory"];
const CORRECTED: &str = "ecc_errors_corrected";
const UNCORRECTED: &str = "ecc_errors_uncorrected";
const THROTTLES: [&str; 4] = ["power", "thermal", "current", "hardware"];

pub struct EccErrors {
    pub corrected: u64,
    pub uncorrected: u64,
}

pub struct Conditions {
    device: u32,
    corrected_before: Option<f64>,
    uncorrected_before: Option<f64>,
    watts: Option<f64>,
    celsius: Option<f64>,
    samples: u32,
    throttled: [u32; THROTTLES.len()],
}

impl Conditions {
    pub fn before(device: u32) -> Self {
        Self {
            device,
            corrected_before: smi::value(device, CORRECTED).ok(),
            uncorrected_before: smi::value(device, UNCORRECTED).ok(),
            watts: None,
            celsius: None,
            samples: 0,
            throttled: Default::default(),
        }
    }

    pub fn sample(&mut self) {
        let read = |field: &str| smi::value(self.device, field).ok();
        self.watts = self.watts.into_iter().chain(read("power")).reduce(f64::max);
        self.celsius = self.celsius.into_iter().chain(SENSORS.into_iter().filter_map(read)).reduce(f64::max);
        self.samples += 1;
        for (reason, count) in THROTTLES.iter().zip(&mut self.throttled) {
            *count += u32::from(read(&format!("throttled_{reason}")) == Some(1.0));
        }
    }

    /// The errors since the start.
    pub fn new_ecc_errors(&self) -> EccErrors {
        let growth = |field, before: Option<f64>| match (smi::value(self.device, field), before) {
            (Ok(now), Some(before)) => (now - before) as u64,
            _ => 0,
        };
        EccErrors {
            corrected: growth(CORRECTED, self.corrected_before),
            uncorrected: growth(UNCORRECTED, self.uncorrected_before),
        }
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
            let share = f64::from(count) / f64::from(self.samples);
            findings.measure(&format!("throttled_{reason}"), share, "ratio");
            words.push(format!("{reason} throttling {:.0}% of the time", share * 100.0));
        }
        let EccErrors { corrected, uncorrected } = self.new_ecc_errors();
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
