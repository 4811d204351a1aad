//! Which of rocprofiler's counters gives which field.

use super::Counts;
use accelmon_core::catalog::*;
use accelmon_core::{Absence, FieldId};
use serde::Deserialize;

const PERCENT: Scale = Scale::Plain(0.01);
const RATE: Scale = Scale::PerSecond(1.0);
const KIBIBYTES: Scale = Scale::PerSecond(1024.0);
const SIMDS_PER_UNIT: f64 = 4.0;
/// These counters share a pass, since their ratio means something only if they count over the same time.
const TOGETHER: [&str; 2] = ["TCC_HIT_sum", "TCC_MISS_sum"];

const USUAL: [(&str, FieldId, Scale); 19] = [
    ("OccupancyPercent", OCCUPANCY, PERCENT),
    ("MfmaUtil", TENSOR_ACTIVITY, PERCENT),
    ("SIMD_UTILIZATION", SM_ACTIVITY, Scale::Plain(1.0)),
    ("GPU_UTIL", COUNTED_ACTIVITY.of("engine"), PERCENT),
    ("VALUBusy", COUNTED_ACTIVITY.of("vector"), PERCENT),
    ("GRBM_GUI_ACTIVE", COUNTED_CYCLES.of("active"), RATE),
    ("GRBM_COUNT", COUNTED_CYCLES.of("elapsed"), RATE),
    ("SQ_WAVES", COUNTED_WAVES, RATE),
    ("MeanOccupancyPerActiveCU", COUNTED_RESIDENT_WAVES, Scale::Plain(1.0)),
    ("FETCH_SIZE", COUNTED_MEMORY.of("read"), KIBIBYTES),
    ("WRITE_SIZE", COUNTED_MEMORY.of("written"), KIBIBYTES),
    ("TOTAL_16_OPS", COUNTED_OPERATIONS.of("fp16"), RATE),
    ("TOTAL_32_OPS", COUNTED_OPERATIONS.of("fp32"), RATE),
    ("TOTAL_64_OPS", COUNTED_OPERATIONS.of("fp64"), RATE),
    ("RDC_OPS_16_PER_SIMDCYCLE", COUNTED_LOAD.of("fp16"), Scale::OfPeak { mi200: 1024.0, mi300: 2048.0 }),
    ("RDC_OPS_32_PER_SIMDCYCLE", COUNTED_LOAD.of("fp32"), Scale::OfPeak { mi200: 256.0, mi300: 256.0 }),
    ("RDC_OPS_64_PER_SIMDCYCLE", COUNTED_LOAD.of("fp64"), Scale::OfPeak { mi200: 256.0, mi300: 256.0 }),
    (TOGETHER[0], COUNTED_CACHE.of("hits"), RATE),
    (TOGETHER[1], COUNTED_CACHE.of("misses"), RATE),
];

#[derive(Clone, Copy, Debug)]
enum Scale {
    Plain(f64),
    PerSecond(f64),
    /// Operations of one compute unit in one cycle.
    OfPeak {
        mi200: f64,
        mi300: f64,
    },
}

/// A counter that gives a field, by rocprofiler's name for it in either case.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct CounterName {
    name: String,
    pub(super) field: FieldId,
    scale: Scale,
}

pub fn usual() -> Vec<CounterName> {
    USUAL.map(|(name, field, scale)| CounterName { name: name.into(), field, scale }).into()
}

pub fn passes(counters: &[CounterName]) -> Vec<Vec<String>> {
    let names = counters.iter().map(|counter| counter.name.clone());
    let (together, apart): (Vec<_>, Vec<_>) = names.partition(|name| TOGETHER.contains(&name.as_str()));
    apart.into_iter().map(|name| vec![name]).chain(Some(together).filter(|pass| !pass.is_empty())).collect()
}

impl TryFrom<String> for CounterName {
    type Error = String;

    fn try_from(wanted: String) -> Result<Self, String> {
        let raw =
            COUNTED_COMMANDS.members().map(|(name, field)| Self { name: name.to_uppercase(), field, scale: RATE });
        let found = usual().into_iter().chain(raw).find(|counter| counter.name.eq_ignore_ascii_case(wanted.trim()));
        let known = USUAL.map(|row| row.0).join(", ");
        found
            .ok_or(format!("no field comes from {wanted:?}; there are {known}, and RDC's that start with CPC_ or CPF_"))
    }
}

impl CounterName {
    pub(super) fn value(&self, counts: &Counts, architecture: &str) -> Result<f64, Absence> {
        let count = counts.get(&self.name).ok_or(Absence::Unsupported)?;
        let value = match self.scale {
            Scale::Plain(unit) => count.sum * unit,
            Scale::PerSecond(unit) => count.sum * unit / count.seconds,
            Scale::OfPeak { mi200, .. } if architecture == "gfx90a" => count.sum * SIMDS_PER_UNIT / mi200,
            Scale::OfPeak { mi300, .. } if architecture.starts_with("gfx94") => count.sum * SIMDS_PER_UNIT / mi300,
            Scale::OfPeak { .. } => return Err(Absence::Unsupported),
        };
        // A share of active cycles has no value on a GPU that had none.
        Some(value).filter(|value| value.is_finite()).ok_or(Absence::Stale)
    }
}
