//! Which NVML call gives each catalog field, in what unit, and at what pace.

use super::call::{Call, Pace, absence, nonzero};
use super::{Gpu, gpm, nvlink, raw};
use accelmon_core::Absence;
use accelmon_core::catalog::*;
use accelmon_core::reading::Process;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{
    Clock, EccCounter, MemoryError, MemoryLocation, PcieUtilCounter, PerformanceState, RetirementCause,
    TemperatureSensor,
};
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper_sys::bindings::field_id::*;

const NANO: f64 = 1e-9;
const MILLI: f64 = 1e-3;
const PERCENT: f64 = 1e-2;
pub const ONE: f64 = 1.0;
pub const KIBI: f64 = 1024.0;
const MEGA: f64 = 1e6;
const GIGA: f64 = 1e9;

pub fn of_gpu(gpu: &Gpu) -> Vec<Call> {
    [sensors(), clocks(gpu), activity(), of_instance(), fans(gpu), pcie(), nvlink::calls(), ecc(), memory_repair(gpu)]
        .into_iter()
        .flatten()
        .chain(recovery())
        .chain(gpm::calls(gpu))
        .collect()
}

/// All that a MIG instance has to itself.
pub fn of_instance() -> Vec<Call> {
    vec![
        // The wrapper uses version 2, which keeps reserved memory out of `used`, as nvidia-smi does.
        Call::numbers([MEMORY_USED, MEMORY_TOTAL, MEMORY_RESERVED], ONE, |gpu| {
            gpu.memory_info().map(|memory| [memory.used, memory.total, memory.reserved])
        }),
        Call::new(&[PROCESSES], |gpu, readings| processes(gpu).map(|list| readings.processes(Ok(list)))),
    ]
}

fn sensors() -> Vec<Call> {
    vec![
        Call::number(TEMPERATURE_EDGE, ONE, |gpu| gpu.temperature(TemperatureSensor::Gpu)),
        Call::number(TEMPERATURE_MEMORY, ONE, |gpu| raw::field(gpu, NVML_FI_DEV_MEMORY_TEMP, 0).map(nonzero)),
        Call::number(POWER, MILLI, Gpu::power_usage),
        Call::number(POWER_LIMIT, MILLI, Gpu::enforced_power_limit),
        Call::number(ENERGY, MILLI, Gpu::total_energy_consumption).at(Pace::Slow),
    ]
}

fn clocks(gpu: &Gpu) -> Vec<Call> {
    let time_held = |reason, id| Call::number(THROTTLE_TIME.of(reason), NANO, move |gpu| raw::field(gpu, id, 0));
    vec![
        Call::number(CLOCK_CORE, MEGA, |gpu| gpu.clock_info(Clock::Graphics)),
        Call::number(CLOCK_MEMORY, MEGA, |gpu| gpu.clock_info(Clock::Memory)),
        Call::number(CLOCK.of("video"), MEGA, |gpu| gpu.clock_info(Clock::Video)),
        Call::number(CLOCK_MAX.of("core"), MEGA, |gpu| gpu.max_clock_info(Clock::Graphics)).at(Pace::Once),
        Call::number(CLOCK_MAX.of("memory"), MEGA, |gpu| gpu.max_clock_info(Clock::Memory)).at(Pace::Once),
        Call::number(MEMORY_BANDWIDTH_MAX, MEGA, memory_megabytes_per_second).at(Pace::Once),
        Call::new(&[PERFORMANCE_LEVEL], |gpu, readings| {
            match gpu.performance_state().map_err(absence)? {
                PerformanceState::Unknown => return Err(Absence::Unsupported),
                state => readings.text(PERFORMANCE_LEVEL, Ok(&format!("P{}", state.as_c()))),
            }
            Ok(())
        }),
        Call::numbers(["power", "thermal", "hardware"].map(|reason| THROTTLED.of(reason)), ONE, |gpu| {
            let active = gpu.current_throttle_reasons()?;
            let reasons = [
                ThrottleReasons::SW_POWER_CAP,
                ThrottleReasons::SW_THERMAL_SLOWDOWN | ThrottleReasons::HW_THERMAL_SLOWDOWN,
                ThrottleReasons::HW_SLOWDOWN | ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN,
            ];
            Ok(reasons.map(|reason| active.intersects(reason)))
        }),
        time_held("power", NVML_FI_DEV_PERF_POLICY_POWER).at(Pace::Slow),
        time_held("thermal", thermal_time_field(gpu)).at(Pace::Slow),
    ]
}

/// The newer counter takes microseconds and the older a millisecond, but the newer id is not fixed before driver 580.
fn thermal_time_field(gpu: &Gpu) -> u32 {
    const SW_THERMAL_SLOWDOWN: u32 = 269;
    let version = gpu.nvml().sys_driver_version().unwrap_or_default();
    match version.split('.').next().and_then(|major| major.parse::<u32>().ok()) {
        Some(580..) => SW_THERMAL_SLOWDOWN,
        _ => NVML_FI_DEV_PERF_POLICY_THERMAL,
    }
}

fn memory_megabytes_per_second(gpu: &Gpu) -> Result<Option<f64>, NvmlError> {
    const TRANSFERS_PER_CYCLE: f64 = 2.0;
    let bits = nonzero(gpu.memory_bus_width()?);
    let megahertz = nonzero(gpu.max_clock_info(Clock::Memory)?);
    Ok(bits.zip(megahertz).map(|(bits, megahertz)| bits / 8.0 * megahertz * TRANSFERS_PER_CYCLE))
}

fn activity() -> Vec<Call> {
    let engine =
        |name, read: fn(&Gpu) -> Result<u32, NvmlError>| Call::number(ENGINE_UTILIZATION.of(name), PERCENT, read);
    vec![
        Call::numbers([UTILIZATION, MEMORY_ACTIVITY], PERCENT, |gpu| {
            gpu.utilization_rates().map(|busy| [busy.gpu, busy.memory])
        }),
        engine("encoder", |gpu| Ok(gpu.encoder_utilization()?.utilization)),
        engine("decoder", |gpu| Ok(gpu.decoder_utilization()?.utilization)),
        engine("jpeg", raw::jpeg_utilization),
    ]
}

/// Compute, graphics and MPS clients together. One process can be on several of those lists.
fn processes(gpu: &Gpu) -> Result<Vec<Process>, Absence> {
    let mut all = gpu.running_compute_processes().map_err(absence)?;
    for list in [Gpu::running_graphics_processes, Gpu::mps_running_compute_processes] {
        match list(gpu).map_err(absence) {
            Ok(more) => all.extend(more),
            Err(Absence::Unsupported) => {}
            Err(absence) => return Err(absence),
        }
    }
    // Under MIG a process can also be in several instances, with separate memory in each.
    all.sort_by_key(|entry| (entry.pid, entry.gpu_instance_id, entry.compute_instance_id));
    all.dedup_by_key(|entry| (entry.pid, entry.gpu_instance_id, entry.compute_instance_id));
    let processes = all.chunk_by(|a, b| a.pid == b.pid).map(|entries| {
        let memory = entries.iter().try_fold(0, |sum: u64, entry| match entry.used_gpu_memory {
            UsedGpuMemory::Used(bytes) => sum.checked_add(bytes),
            UsedGpuMemory::Unavailable => None,
        });
        Process { pid: entries[0].pid, memory }
    });
    Ok(processes.collect())
}

fn fans(gpu: &Gpu) -> Vec<Call> {
    let fans = (0..gpu.num_fans().unwrap_or(0)).zip(FAN_DUTY.members().zip(FAN_SPEED.members()));
    let calls = fans.flat_map(|(fan, ((_, duty), (_, speed)))| {
        [
            Call::number(duty, PERCENT, move |gpu| gpu.fan_speed(fan)),
            Call::number(speed, ONE, move |gpu| gpu.fan_speed_rpm(fan)),
        ]
    });
    calls.map(|call| call.at(Pace::Slow)).collect()
}

fn pcie() -> Vec<Call> {
    let lane_speed =
        |generation: u32| [2.5, 5.0, 8.0, 16.0, 32.0, 64.0].get(generation.checked_sub(1)? as usize).copied();
    let throughput = |direction, counter| {
        Call::number(PCIE_THROUGHPUT.of(direction), KIBI, move |gpu| gpu.pcie_throughput(counter)).at(Pace::Slow)
    };
    vec![
        Call::number(PCIE_SPEED, GIGA, move |gpu| gpu.current_pcie_link_gen().map(lane_speed)).at(Pace::Slow),
        // NVML's maximum is what the GPU and the system both allow.
        Call::numbers([PCIE_SPEED_MAX, PCIE_SPEED_ALLOWED], GIGA, move |gpu| {
            Ok([lane_speed(gpu.max_pcie_link_gen()?); 2])
        })
        .at(Pace::Once),
        Call::number(PCIE_WIDTH, ONE, |gpu| gpu.current_pcie_link_width().map(nonzero)).at(Pace::Slow),
        Call::number(PCIE_WIDTH_MAX, ONE, |gpu| gpu.max_pcie_link_width().map(nonzero)).at(Pace::Once),
        Call::number(PCIE_REPLAYS, ONE, Gpu::pcie_replay_counter).at(Pace::Slow),
        Call::number(PCIE_RECOVERIES, ONE, |gpu| raw::field(gpu, NVML_FI_DEV_PCIE_L0_TO_RECOVERY_COUNTER, 0))
            .at(Pace::Slow),
        throughput("transmit", PcieUtilCounter::Send),
        throughput("receive", PcieUtilCounter::Receive),
    ]
}

fn ecc() -> Vec<Call> {
    let mut calls = Vec::new();
    for (severity, error, by_block) in [
        ("corrected", MemoryError::Corrected, ECC_CORRECTED),
        ("uncorrected", MemoryError::Uncorrected, ECC_UNCORRECTED),
    ] {
        calls.push(Call::number(ECC_ERRORS.of(severity), ONE, move |gpu| {
            gpu.total_ecc_errors(error, EccCounter::Volatile)
        }));
        for (block, location) in [("dram", MemoryLocation::Device), ("sram", MemoryLocation::SRAM)] {
            calls.push(
                Call::number(by_block.of(block), ONE, move |gpu| {
                    gpu.memory_error_counter(error, EccCounter::Volatile, location)
                })
                .at(Pace::Slow),
            );
        }
    }
    calls
}

fn memory_repair(gpu: &Gpu) -> Vec<Call> {
    let mut calls = Vec::new();
    // A GPU retires pages (before Ampere) or remaps rows, never both.
    let pending = MEMORY_REPAIR.of("pending");
    if gpu.are_pages_pending_retired().map_err(absence) == Err(Absence::Unsupported) {
        let fields =
            [REMAPPED_ROWS.of("corrected"), REMAPPED_ROWS.of("uncorrected"), pending, MEMORY_REPAIR.of("failed")];
        calls.push(Call::numbers(fields, ONE, raw::remapped_rows));
    } else {
        calls.push(Call::number(pending, ONE, Gpu::are_pages_pending_retired));
        calls.push(Call::number(BAD_PAGES.of("retired"), ONE, |gpu| {
            let causes = [RetirementCause::MultipleSingleBitEccErrors, RetirementCause::DoubleBitEccError];
            causes.into_iter().map(|cause| Ok(gpu.retired_pages(cause)?.len() as u64)).sum::<Result<u64, _>>()
        }));
    }
    calls.into_iter().map(|call| call.at(Pace::Slow)).collect()
}

/// What the driver holds to need a reset, a reboot or a new GPU.
fn recovery() -> [Call; 4] {
    [
        Call::number(RECOVERY_ACTION, ONE, |gpu| raw::field(gpu, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION, 0)),
        Call::number(MEMORY_UNREPAIRABLE, ONE, raw::has_unrepairable_memory).at(Pace::Slow),
        Call::number(SRAM_THRESHOLD_EXCEEDED, ONE, raw::exceeds_sram_threshold).at(Pace::Slow),
        Call::numbers([REPAIR_PENDING.of("channel"), REPAIR_PENDING.of("tpc")], ONE, raw::pending_repairs)
            .at(Pace::Slow),
    ]
}
