//! Health check: no uncorrected memory errors, and no repair that is waiting or has failed.

mod config;

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::health::{self, Memory};
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, Severity, export};
use config::Ecc;

const RESET: &str = "drain the node and reset the device; if it happens again, replace it";
const RESET_WHEN_IDLE: &str = "reset the device when it is idle";
const PLAN_TO_REPLACE: &str = "plan to replace the device";
const REPLACE: &str = "drain the node and replace the device";

impl Diagnostic for Ecc {
    fn describe(&mut self) -> Result<Description> {
        Ok(health::every(10.0, "Memory has no new uncorrected errors, and needs no repair"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        if let Some(skip) = health::skip_unless_up(run.device()) {
            return Ok(skip);
        }
        let mut findings = Findings::on(run.device());
        let mut memory = Memory::of(Some(run.device()))?;
        self.check_errors(&mut findings, &mut memory);
        self.check_spares(&mut findings, &mut memory);
        memory.save();
        self.check_repairs(&mut findings);
        Ok(findings.conclude("no new uncorrected errors", "the device reports no ECC errors"))
    }
}

impl Ecc {
    /// These counts start again from 0 when the driver loads.
    fn check_errors(&self, findings: &mut Findings, memory: &mut Memory) {
        let severity = &self.severity;
        let counts = [
            ("ecc_errors_uncorrected", self.new_uncorrected_errors, severity.uncorrected, "uncorrected ECC errors"),
            ("ecc_errors_deferred", self.new_deferred_errors, severity.deferred, "deferred ECC errors"),
            ("ras_events_fatal", 0, severity.fatal_error, "fatal errors in its hive"),
            ("ras_events_poison_consumed", 0, severity.poison_consumed, "uses of corrupt data in its hive"),
        ];
        for (field, allowed, when_new, what) in counts {
            let Some(count) = findings.value(field) else { continue };
            findings.measure(field, count, "");
            let earlier = at_first_sight(memory, field, count);
            let grown = memory.growth(field, count);
            if grown > allowed.into() {
                findings.report_lasting(when_new, format!("new {what}: {}", grown as u64), RESET);
            }
            if earlier > allowed.into() && when_new != Severity::Ignore {
                let reason = format!("{what} from before accelmon first saw it: {}", earlier as u64);
                findings.report_lasting(severity.earlier_errors, reason, RESET);
            }
        }
    }

    /// These counts last for the device's life.
    fn check_spares(&self, findings: &mut Findings, memory: &mut Memory) {
        let severity = &self.severity;
        let counts = [
            ("bad_pages_retired", self.new_retired_pages, severity.retired_pages, "newly retired pages"),
            // Linux 6.1 marks every retired page as unreservable, so by default this only warns.
            ("bad_pages_unreservable", 0, severity.unreservable_pages, "new bad pages that may not be retired"),
            ("remapped_rows_uncorrected", self.new_remapped_rows, severity.remapped_rows, "newly remapped rows"),
        ];
        for (field, allowed, severity, what) in counts {
            let Some(count) = findings.value(field) else { continue };
            findings.measure(field, count, "");
            let risen = rise_of_highest(memory, field, count);
            if risen > allowed.into() {
                let reason = format!("{what}: {} (the limit is {allowed})", risen as u64);
                findings.report_lasting(severity, reason, PLAN_TO_REPLACE);
            }
        }
    }

    fn check_repairs(&self, findings: &mut Findings) {
        let severity = &self.severity;
        let beyond_repair = [
            ("memory_repair_failed", severity.repair_failed, "a faulty memory row could not be repaired"),
            ("memory_unrepairable", severity.unrepairable, "the memory has a fault that cannot be repaired"),
            ("sram_threshold_exceeded", severity.sram_threshold, "SRAM has had more errors than the vendor allows"),
        ];
        for (field, severity, reason) in beyond_repair {
            if findings.value(field) > Some(0.0) {
                findings.report_lasting(severity, reason, REPLACE);
            }
        }
        let pending = ["memory_repair_pending", "bad_pages_pending", "repair_pending_channel"];
        if pending.into_iter().any(|field| findings.value(field) > Some(0.0)) {
            findings.report(severity.repair_pending, "a memory repair is waiting for a reset", RESET_WHEN_IDLE);
        }
        if findings.value("repair_pending_tpc") > Some(0.0) {
            findings.report(severity.repair_pending, "a TPC repair is waiting for a reset", RESET_WHEN_IDLE);
        }
    }
}

/// What a count held when it was first seen, or 0 once that has been acknowledged. It must precede `Memory::growth`.
fn at_first_sight(memory: &mut Memory, field: &str, count: f64) -> f64 {
    let name = format!("{field} at first sight");
    let earlier = match memory.get(&name) {
        Some(_) if memory.newly_acknowledged => 0.0,
        Some(earlier) => earlier,
        // An earlier release has been watching this count.
        None if memory.get(field).is_some() => 0.0,
        None => count,
    };
    memory.set(&name, earlier);
    earlier
}

/// How far a count's highest value has risen since first sight or the last acknowledgement.
///
/// amdgpu lists no bad pages whenever it fails to read them, so a lower count is no evidence.
fn rise_of_highest(memory: &mut Memory, field: &str, count: f64) -> f64 {
    let name = format!("{field} grown");
    let before = memory.get(field).unwrap_or(count);
    let highest = before.max(count);
    let risen = memory.get(&name).filter(|_| !memory.newly_acknowledged).unwrap_or(0.0) + highest - before;
    memory.set(field, highest);
    memory.set(&name, risen);
    risen
}

export!(diagnostic: Ecc);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::Verdict::{self, Fail, Pass, Warn};
    use accelmon_sdk::smi::Absence;
    use accelmon_sdk::testing::{FakeDevice, acknowledge, change, take_lasting};

    fn run_with(device: u32, field: &str, value: f64) -> (Verdict, bool) {
        change(device, |fake| fake.value(field, value));
        (Ecc::default().run(&Run::on(device)).unwrap().verdict, take_lasting())
    }

    #[test]
    fn earlier_errors_warn_and_new_ones_fail_until_they_are_acknowledged() {
        let device = FakeDevice::new().value("ecc_errors_corrected", 1e6).install();
        let uncorrected = |count| run_with(device, "ecc_errors_uncorrected", count);
        assert_eq!(uncorrected(7.0), (Warn, true));
        assert_eq!(uncorrected(7.0), (Warn, true));
        assert_eq!(uncorrected(8.0), (Fail, true));
        assert_eq!(uncorrected(0.0), (Fail, true), "a reset absolves nothing");
        acknowledge(Some(device), 1.0);
        assert_eq!(uncorrected(0.0), (Pass, false));
        assert_eq!(uncorrected(1.0), (Fail, true));
        acknowledge(Some(device), 2.0);
        assert_eq!(uncorrected(2.0), (Fail, true), "this one came after what was acknowledged");
    }

    #[test]
    fn each_new_fault_gets_its_verdict() {
        for (field, expected) in [
            ("ras_events_fatal", (Fail, true)),
            ("ras_events_poison_consumed", (Warn, true)),
            ("ecc_errors_deferred", (Warn, true)),
            ("bad_pages_unreservable", (Warn, true)),
            ("bad_pages_retired", (Pass, false)),
            ("bad_pages_pending", (Warn, false)),
            ("repair_pending_channel", (Warn, false)),
            ("repair_pending_tpc", (Warn, false)),
            ("memory_repair_failed", (Fail, true)),
            ("memory_unrepairable", (Fail, true)),
            ("sram_threshold_exceeded", (Fail, true)),
        ] {
            let device = FakeDevice::new().value("ecc_errors_uncorrected", 0.0).install();
            assert_eq!(run_with(device, field, 0.0), (Pass, false), "{field}");
            assert_eq!(run_with(device, field, 1.0), expected, "{field}");
        }
    }

    #[test]
    fn pages_count_by_the_most_that_were_ever_listed() {
        let device = FakeDevice::new().install();
        let retired = |count| run_with(device, "bad_pages_retired", count).0;
        assert_eq!([32.0, 0.0, 32.0, 48.0, 49.0, 0.0].map(retired), [Pass, Pass, Pass, Pass, Warn, Warn]);
        acknowledge(Some(device), 1.0);
        assert_eq!([0.0, 49.0].map(retired), [Pass, Pass]);
    }

    #[test]
    fn a_count_that_cannot_be_read_is_no_pass() {
        let device = FakeDevice::new().absent("ecc_errors_uncorrected", Absence::Error).install();
        assert_eq!(run_with(device, "bad_pages_retired", 0.0).0, Verdict::Error);
    }
}
