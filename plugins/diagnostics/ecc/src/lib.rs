//! Health check: no new uncorrected memory errors, and no repair that is waiting or has failed.

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::health::{self, Memory};
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, Verdict, export};

const RESET: &str = "drain the node and reset the device; if it happens again, replace it";
const REPLACE: &str = "drain the node and replace the device";

/// Counts, how much each may grow, and what it means when one grows more. What they held at first sight is history.
const COUNTS: [(&str, f64, Verdict, &str, &str); 5] = [
    ("ecc_errors_uncorrected", 0.0, Verdict::Fail, "new uncorrected ECC errors", RESET),
    ("bad_pages_unreservable", 0.0, Verdict::Fail, "new bad pages that cannot be retired", REPLACE),
    ("ecc_errors_deferred", 0.0, Verdict::Warn, "new deferred ECC errors", RESET),
    ("bad_pages_retired", 16.0, Verdict::Warn, "newly retired pages", "plan to replace the device"),
    ("remapped_rows_uncorrected", 4.0, Verdict::Warn, "newly remapped rows", "plan to replace the device"),
];

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Ecc {}

impl Diagnostic for Ecc {
    fn describe(&mut self) -> Result<Description> {
        Ok(health::every(10.0, "Memory has no new uncorrected errors, and needs no repair"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        if let Some(skip) = health::skip_unless_up(run.device()) {
            return Ok(skip);
        }
        let (mut findings, mut memory) = (Findings::on(run.device()), Memory::of(Some(run.device()))?);
        for (field, allowed, verdict, what, action) in COUNTS {
            let Some(count) = findings.value(field) else { continue };
            findings.measure(field, count, "");
            let grown = memory.growth(field, count);
            if grown > allowed {
                health::mark_lasting();
                findings.add(Outcome::new(verdict, format!("{what}: {}", grown as u64)).action(action));
            }
        }
        memory.save();
        if findings.value("memory_repair_failed") > Some(0.0) {
            health::mark_lasting();
            findings.add(Outcome::fail("a faulty memory row could not be repaired").action(REPLACE));
        }
        if ["memory_repair_pending", "bad_pages_pending"].into_iter().any(|field| findings.value(field) > Some(0.0)) {
            findings.add(
                Outcome::warn("a memory repair is waiting for a reset").action("reset the device when it is idle"),
            );
        }
        Ok(findings.conclude("no new uncorrected errors", "the device reports no ECC errors"))
    }
}

export!(diagnostic: Ecc);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::testing::{FakeDevice, acknowledge, change, take_lasting};

    fn run_with(device: u32, field: &str, value: f64) -> (Verdict, bool) {
        change(device, |fake| fake.value(field, value));
        (Ecc {}.run(&Run::on(device)).unwrap().verdict, take_lasting())
    }

    #[test]
    fn only_errors_since_first_sight_or_acknowledgement_count() {
        let device = FakeDevice::new().value("ecc_errors_corrected", 1e6).install();
        let uncorrected = |count| run_with(device, "ecc_errors_uncorrected", count);
        assert_eq!(uncorrected(7.0), (Verdict::Pass, false));
        assert_eq!(uncorrected(8.0), (Verdict::Fail, true));
        assert_eq!(uncorrected(0.0), (Verdict::Fail, true), "a reset absolves nothing");
        acknowledge(Some(device), 1.0);
        assert_eq!(uncorrected(0.0), (Verdict::Pass, false));
        assert_eq!(uncorrected(1.0), (Verdict::Fail, true));
        acknowledge(Some(device), 2.0);
        assert_eq!(uncorrected(2.0), (Verdict::Fail, true), "this one came after what was acknowledged");
    }

    #[test]
    fn repairs_are_reported() {
        let device = FakeDevice::new().install();
        assert_eq!(run_with(device, "bad_pages_retired", 40.0), (Verdict::Pass, false));
        assert_eq!(run_with(device, "bad_pages_pending", 1.0), (Verdict::Warn, false));
        assert_eq!(run_with(device, "bad_pages_retired", 60.0), (Verdict::Warn, true));
        assert_eq!(run_with(device, "memory_repair_failed", 1.0), (Verdict::Fail, true));
    }
}
