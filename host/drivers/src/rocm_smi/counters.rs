//! The XGMI performance counters of the cards that have them.
#![allow(unsafe_code)]

use super::api::{RsmiGpu, check};
use crate::ffi::{Out, foreign};
use accelmon_core::catalog::{XGMI_SENT, XGMI_THROUGHPUT};
use accelmon_core::driver::Readings;
use accelmon_core::{Absence, FieldId};
use std::collections::HashMap;

const BYTES_PER_BEAT: f64 = 32.0;
/// A group's number is also that of its first event.
const PACKET_GROUP: u32 = 0;
const DATA_OUT_GROUP: u32 = 10;

/// By the library's index.
#[derive(Default)]
pub struct XgmiCounters(HashMap<u32, Vec<XgmiCounter>>);

struct XgmiCounter {
    field: FieldId,
    handle: usize,
    is_rate: bool,
    total: f64,
    /// How long the counter had been enabled at the last read, and how much of that time it had run.
    enabled_nanos: u64,
    running_nanos: u64,
}

impl XgmiCounters {
    pub fn read(&mut self, gpu: RsmiGpu, readings: &mut Readings) {
        for counter in self.0.entry(gpu.index).or_insert_with(|| start(gpu)) {
            readings.number(counter.field, counter.read(gpu));
        }
    }
}

fn start(gpu: RsmiGpu) -> Vec<XgmiCounter> {
    let RsmiGpu { library, index, .. } = gpu;
    let mut counters = Vec::new();
    for (group, family) in [(PACKET_GROUP, XGMI_SENT), (DATA_OUT_GROUP, XGMI_THROUGHPUT)] {
        // SAFETY: the function takes an index and a group.
        if check(unsafe { foreign!(library, "rsmi_dev_counter_group_supported", index => u32, group => u32) }).is_err()
        {
            continue;
        }
        for (event, (_, field)) in (group..).zip(family.members()) {
            let started = start_counter(gpu, event);
            let is_rate = group == DATA_OUT_GROUP;
            counters.extend(started.map(|handle| XgmiCounter {
                field,
                handle,
                is_rate,
                total: 0.0,
                enabled_nanos: 0,
                running_nanos: 0,
            }));
        }
    }
    counters
}

/// Returns the counter's handle.
fn start_counter(gpu: RsmiGpu, event: u32) -> Result<usize, Absence> {
    const START: u32 = 0;
    let RsmiGpu { library, index, .. } = gpu;
    let mut handle = 0;
    // SAFETY: the function takes an index and an event, and writes one handle.
    check(unsafe {
        foreign!(library, "rsmi_dev_counter_create", index => u32, event => u32, &mut handle => &mut usize)
    })?;
    // SAFETY: the library has just made the handle, and the last argument may be null.
    check(unsafe { foreign!(library, "rsmi_counter_control", handle => usize, START => u32, 0 => usize) })?;
    Ok(handle)
}

impl XgmiCounter {
    /// The library gives the count since the last read, and the times since the start.
    fn read(&mut self, gpu: RsmiGpu) -> Result<f64, Absence> {
        let mut value = Out::new();
        // SAFETY: the handle is never destroyed, and the function writes three `uint64_t`.
        check(unsafe { foreign!(gpu.library, "rsmi_counter_read", self.handle => usize, &mut value => &mut Out) })?;
        let enabled = value.u64(8).saturating_sub(self.enabled_nanos) as f64;
        let running = value.u64(16).saturating_sub(self.running_nanos) as f64;
        self.enabled_nanos = value.u64(8);
        self.running_nanos = value.u64(16);
        // There are more events than hardware counters, so one may have run for part of the time, or not at all.
        if running == 0.0 {
            return Err(Absence::Error);
        }
        let per_nanosecond = value.u64(0) as f64 / running;
        self.total += (per_nanosecond * enabled).round();
        Ok(if self.is_rate { per_nanosecond * 1e9 * BYTES_PER_BEAT } else { self.total })
    }
}
