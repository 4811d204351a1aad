//! Adds a field: how full each device's memory is.

use accelmon_sdk::derivation::{Description, Row};
use accelmon_sdk::{Derivation, Field, Result, export};

/// Its fields are the keys of the sidecar's `[config]` table.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct MemoryFill {}

impl Derivation for MemoryFill {
    fn describe(&mut self) -> Result<Description> {
        let outputs = vec![Field::gauge("memory_fill", "ratio", "Share of device memory in use.")];
        Ok(Description::new("How full each device's memory is", &["memory_used", "memory_total"], outputs))
    }

    fn derive(&mut self, row: Row) -> Result<Vec<Option<f64>>> {
        let used = row.value(0);
        let total = row.value(1).filter(|&total| total > 0.0);
        Ok(vec![used.zip(total).map(|(used, total)| used / total)])
    }
}

export!(derivation: MemoryFill);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::derivation::Frame;

    fn fill(used: Option<f64>, total: Option<f64>) -> Option<f64> {
        MemoryFill {}.derive(Frame::of(0, &[used, total]).row(0)).unwrap()[0]
    }

    #[test]
    fn there_is_a_value_only_with_both_inputs() {
        assert_eq!(fill(Some(16.0), Some(64.0)), Some(0.25));
        assert_eq!(fill(None, Some(64.0)), None);
        assert_eq!(fill(Some(16.0), Some(0.0)), None);
    }
}
