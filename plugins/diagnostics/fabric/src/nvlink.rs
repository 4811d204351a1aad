//! What only NVIDIA reports: a GPU's standing in the fabric, and its links' errors. The defaults follow DCGM's health watch.

use super::{ACTION, Check};
use accelmon_sdk::smi;

const FABRIC_MANAGER: &str = "see that nvidia-fabricmanager runs, and read its log; then reset the GPUs or reboot";
const NOT_STARTED: f64 = 1.0;
const IN_PROGRESS: f64 = 2.0;
const REGISTERED: f64 = 3.0;

/// Each fault's place in the health mask. There it has two bits, which are 1 for true and 2 for false.
const MASK_FAULTS: [(u32, &str); 4] = [
    (0, "its bandwidth is degraded"),
    (2, "a route is being recovered"),
    (4, "a route is unhealthy"),
    (6, "it is recovering from an access timeout"),
];
/// Four bits, which are 0 for unknown, 1 for correct, and otherwise say what is wrong.
const MASK_CONFIGURATION: u32 = 8;

/// Errors that the link could not simply correct.
const LINK_ERRORS: [(&str, &str); 5] = [
    ("fabric_errors_retry", "replays"),
    ("fabric_errors_recovery", "recoveries"),
    ("fabric_errors_failed_recovery", "failed recoveries"),
    ("fabric_errors_symbol", "symbol errors"),
    ("fabric_errors_integrity", "integrity errors"),
];

impl Check<'_> {
    pub fn registration(&mut self) {
        let Some(state) = self.findings.value("fabric_state") else { return };
        self.findings.measure("fabric_state", state, "");
        let severity = &self.config.severity;
        let (severity, reason, is_final) = match state {
            REGISTERED => return self.health_mask(),
            NOT_STARTED => (severity.not_registered, "it has not started to join the NVLink fabric", false),
            IN_PROGRESS => (severity.registering, "it is still joining the NVLink fabric", false),
            _ => (severity.not_registered, "it has failed to join the NVLink fabric", true),
        };
        if self.record_fault(!is_final && self.training_since.is_some()) {
            self.findings.report(severity, reason, FABRIC_MANAGER);
        }
    }

    fn health_mask(&mut self) {
        let mask = self.findings.value("fabric_health_mask").unwrap_or(0.0) as u32;
        let faults = MASK_FAULTS.into_iter().filter(|(shift, _)| mask >> shift & 3 == 1).map(|(_, fault)| fault);
        let misconfigured = (mask >> MASK_CONFIGURATION & 0xf > 1).then_some("it is configured wrongly");
        for fault in faults.chain(misconfigured) {
            let reason = format!("the NVLink fabric says that {fault}");
            self.findings.report(self.config.severity.fabric_unhealthy, reason, FABRIC_MANAGER);
        }
    }

    pub fn errors(&mut self) {
        let severity = &self.config.severity;
        for (field, what) in LINK_ERRORS {
            if let Some(peak) = self.new_errors(field) {
                self.findings.report(severity.link_errors, self.error_reason(peak, what), ACTION);
            }
        }
        if let Some(peak) = self.new_errors("fabric_errors_crc") {
            let reason = self.error_reason(peak, "CRC errors");
            if peak >= self.config.crc_errors_per_second * self.config.error_seconds {
                self.findings.report(severity.many_crc_errors, reason, ACTION);
            } else {
                self.findings.report(severity.crc_errors, reason, "watch the count; the links still work");
            }
        }
    }

    /// While a count keeps growing, the most that it has grown in one window. That keeps the reason from changing.
    fn new_errors(&mut self, field: &str) -> Option<f64> {
        let counts = self.findings.recent(field, self.config.error_seconds)?;
        let grown = smi::rise(&counts);
        self.findings.measure(field, grown, "");
        let peak = self.memory.peak_while(grown > 0.0, field, grown);
        (peak > 0.0).then_some(peak)
    }

    fn error_reason(&self, count: f64, what: &str) -> String {
        format!("NVLink {what}: up to {} in {} s", count as u64, self.config.error_seconds as u64)
    }
}
