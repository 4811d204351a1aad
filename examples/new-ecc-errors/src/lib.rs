//! Judges only the ECC errors since its last run. The counts that it saw are saved, so a reload hides none.

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, export, smi, state};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct NewEccErrors {
    /// More corrected errors than this between two runs are a warning.
    max_corrected: Option<u64>,
}

impl Diagnostic for NewEccErrors {
    fn describe(&mut self) -> Result<Description> {
        Ok(Description::new("No new ECC errors since the last check"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let Some(uncorrected) = smi::read(run.device(), "ecc_errors_uncorrected")? else {
            return Ok(Outcome::skip("the device has no ECC"));
        };
        let corrected = smi::read(run.device(), "ecc_errors_corrected")?.unwrap_or_default();
        // Indexes can change at a restart, and ids do not.
        let id = smi::describe_device(run.device()).ok_or("there is no such device")?.id;
        let uncorrected = growth(&format!("{id}/uncorrected"), uncorrected as u64)?;
        let corrected = growth(&format!("{id}/corrected"), corrected as u64)?;
        let reason = format!("{uncorrected} uncorrected and {corrected} corrected errors are new");
        Ok(if uncorrected > 0 {
            Outcome::fail(reason).action("drain the node and test the device's memory")
        } else if corrected > self.max_corrected.unwrap_or(100) {
            Outcome::warn(reason)
        } else {
            Outcome::pass(reason)
        })
    }
}

/// Saves a count, and returns how far it has grown. The first count is the baseline.
fn growth(key: &str, count: u64) -> Result<u64> {
    let before = state::get(key)?.map_or(Ok(count), |saved| saved.parse())?;
    state::set(key, &count.to_string())?;
    // A count that fell has started again with its driver.
    Ok(count.checked_sub(before).unwrap_or(count))
}

export!(diagnostic: NewEccErrors);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_errors_do_not_count_and_a_reset_hides_no_new_one() {
        assert_eq!([7, 7, 9, 1].map(|count| growth("key", count).unwrap()), [0, 0, 2, 1]);
    }
}
