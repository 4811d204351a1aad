//! Which function gives which field, and in what unit.
#![allow(unsafe_code)]

use super::api::{RsmiGpu, check};
use crate::ffi::{Out, foreign};
use accelmon_core::catalog::*;
use accelmon_core::driver::Readings;
use accelmon_core::{Absence, FieldId};

type Reading = Result<f64, Absence>;

/// The field, its function and selectors, and how many of the library's units make one of ours.
const PLAIN: [(FieldId, &str, &[u32], f64); 13] = [
    (TEMPERATURE_EDGE, "rsmi_dev_temp_metric_get", &[0, 0], 1e3),
    (TEMPERATURE_JUNCTION, "rsmi_dev_temp_metric_get", &[1, 0], 1e3),
    (TEMPERATURE_MEMORY, "rsmi_dev_temp_metric_get", &[2, 0], 1e3),
    (POWER_LIMIT, "rsmi_dev_power_cap_get", &[0], 1e6),
    (VOLTAGE.of("core"), "rsmi_dev_volt_metric_get", &[0, 0], 1e3),
    (FAN_SPEED.of("0"), "rsmi_dev_fan_rpms_get", &[0], 1.0),
    (UTILIZATION, "rsmi_dev_busy_percent_get", &[], 100.0),
    (MEMORY_ACTIVITY, "rsmi_dev_memory_busy_percent_get", &[], 100.0),
    (MEMORY_USED, "rsmi_dev_memory_usage_get", &[0], 1.0),
    (MEMORY_TOTAL, "rsmi_dev_memory_total_get", &[0], 1.0),
    (GTT_USED, "rsmi_dev_memory_usage_get", &[2], 1.0),
    (GTT_TOTAL, "rsmi_dev_memory_total_get", &[2], 1.0),
    (PCIE_REPLAYS, "rsmi_dev_pci_replay_counter_get", &[], 1.0),
];
/// With the library's number for the clock, and whether its top level is meant.
const CLOCKS: [(FieldId, u32, bool); 5] = [
    (CLOCK_CORE, 0, false),
    (CLOCK.of("soc"), 3, false),
    (CLOCK_MEMORY, 4, false),
    (CLOCK_MAX.of("core"), 0, true),
    (CLOCK_MAX.of("memory"), 4, true),
];
/// In the order of their bits.
const ECC_BLOCKS: [&str; 14] =
    ["umc", "sdma", "gfx", "mmhub", "athub", "pcie_bif", "hdp", "xgmi_wafl", "df", "smn", "sem", "mp0", "mp1", "fuse"];
/// The kernel's names, in the order of the library's numbers.
const PERFORMANCE_LEVELS: [&str; 9] = [
    "auto",
    "low",
    "high",
    "manual",
    "profile_standard",
    "profile_peak",
    "profile_min_mclk",
    "profile_min_sclk",
    "perf_determinism",
];

pub fn read(gpu: RsmiGpu, wanted: Option<&[FieldId]>, readings: &mut Readings) {
    let wants = |field| wanted.is_none_or(|wanted| wanted.contains(&field));
    let mut number = |field, call: &dyn Fn() -> Reading| {
        if wants(field) {
            readings.number(field, call());
        }
    };
    for (field, function, selectors, per_unit) in PLAIN {
        // SAFETY: each row of the table has its function's selectors, and each function writes one integer.
        let call = || unsafe { gpu.get(function, selectors) };
        number(field, &|| Ok(integer(call()?)? / per_unit));
    }
    for (field, clock, is_top) in CLOCKS {
        number(field, &|| frequency(gpu, clock, is_top));
    }
    for (bit, block) in ECC_BLOCKS.into_iter().enumerate() {
        for (family, offset) in [(ECC_CORRECTED, 0), (ECC_UNCORRECTED, 8)] {
            // SAFETY: the function takes a block, and writes two `uint64_t`.
            let counts = || unsafe { gpu.get("rsmi_dev_ecc_count_get", &[1 << bit]) };
            number(family.of(block), &|| Ok(counts()?.u64(offset) as f64));
        }
    }
    number(POWER, &|| Ok(microwatts(gpu)? / 1e6));
    number(FAN_DUTY.of("0"), &|| {
        // SAFETY: both functions take a fan's number, and write one integer.
        let of_first_fan = |name| unsafe { gpu.get(name, &[0]) }.and_then(integer);
        let share = of_first_fan("rsmi_dev_fan_speed_get")? / of_first_fan("rsmi_dev_fan_speed_max_get")?;
        if share.is_finite() { Ok(share) } else { Err(Absence::Error) }
    });
    if wants(PERFORMANCE_LEVEL) {
        let name = |level: Out| PERFORMANCE_LEVELS.get(level.u32(0) as usize).copied().ok_or(Absence::Error);
        // SAFETY: the function takes no selector, and writes one enum.
        let level = unsafe { gpu.get("rsmi_dev_perf_level_get", &[]) };
        readings.text(PERFORMANCE_LEVEL, level.and_then(name));
    }
}

/// Little-endian zeros above a 32-bit output make it the same as a 64-bit one.
fn integer(out: Out) -> Reading {
    if [u64::MAX, u32::MAX.into()].contains(&out.u64(0)) { Err(Absence::Error) } else { Ok(out.u64(0) as i64 as f64) }
}

fn microwatts(gpu: RsmiGpu) -> Reading {
    if !gpu.is_new_abi {
        // SAFETY: the function takes a sensor's number, and writes one `uint64_t`.
        return integer(unsafe { gpu.get("rsmi_dev_power_ave_get", &[0]) }?);
    }
    let mut power = Out::new();
    let mut kind = 0;
    // SAFETY: the function writes one `uint64_t` and one enum.
    check(unsafe {
        foreign!(gpu.library, "rsmi_dev_power_get", gpu.index => u32, &mut power => &mut Out, &mut kind => &mut u32)
    })?;
    integer(power)
}

fn frequency(gpu: RsmiGpu, clock: u32, is_top: bool) -> Reading {
    // SAFETY: the function takes a clock, and writes a table of at most 280 bytes.
    let table = unsafe { gpu.get("rsmi_dev_gpu_clk_freq_get", &[clock]) }?;
    let (count_at, first_at, room) = if gpu.is_new_abi { (4, 16, 33) } else { (0, 8, 32) };
    let mut levels = (0..table.u32(count_at).min(room) as usize).map(|level| table.u64(first_at + 8 * level));
    // With no level marked, the old ABI succeeds and gives an index of all ones.
    let hertz = if is_top { levels.max() } else { levels.nth(table.u32(count_at + 4) as usize) };
    hertz.map(|hertz| hertz as f64).ok_or(Absence::Error)
}
