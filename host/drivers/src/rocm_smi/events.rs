//! KFD's events. Its own messages name processes, so each kind gets a fixed one.
#![allow(unsafe_code)]

use super::api::{RsmiGpu, check};
use crate::ffi::{Out, foreign};
use accelmon_core::catalog::KFD_EVENTS;
use accelmon_core::driver::Readings;
use accelmon_core::health::EventClass::{self, Application, Notice};
use accelmon_core::health::{Occurrence, kind};
use std::collections::HashMap;

/// In the order of KFD's numbers, from 1.
const KINDS: [(&str, EventClass, &str); 13] = [
    (kind::PAGE_FAULT, Application, "a program touched memory that is not mapped"),
    (kind::THERMAL, Notice, "the GPU slows down for heat"),
    (kind::RESET_BEGIN, Notice, "a GPU reset has begun"),
    (kind::RESET_END, Notice, "the GPU has been reset"),
    (kind::PROGRAM_NOTICES[0], Notice, "pages have begun to migrate"),
    (kind::PROGRAM_NOTICES[1], Notice, "pages have migrated"),
    (kind::PROGRAM_NOTICES[2], Notice, "a recoverable page fault has begun"),
    (kind::PROGRAM_NOTICES[3], Notice, "a recoverable page fault is over"),
    (kind::PROGRAM_NOTICES[4], Notice, "a program's queues were evicted"),
    (kind::PROGRAM_NOTICES[5], Notice, "a program's queues were restored"),
    (kind::PROGRAM_NOTICES[6], Notice, "memory was unmapped from the GPU"),
    (kind::PROGRAM_NOTICES[7], Notice, "a process has begun to use the GPU"),
    (kind::PROGRAM_NOTICES[8], Notice, "a process has stopped using the GPU"),
];
const DEVICE_EVENTS: u64 = 0xf;
/// The top bit asks for other processes' events, and not only our own.
const ALL_EVENTS: u64 = 1 << 63 | 0x1fff;
const MAX_PER_POLL: usize = 1024;
/// For one GPU between its reads. The field counts those beyond it too.
const MAX_WAITING: usize = 64;

/// By the library's index; `None` where it refused to subscribe.
#[derive(Default)]
pub struct KfdEvents(HashMap<u32, Option<GpuEvents>>);

#[derive(Default)]
struct GpuEvents {
    count: u64,
    waiting: Vec<Occurrence>,
}

impl KfdEvents {
    pub fn collect(&mut self, gpu: RsmiGpu, process_events: bool, readings: &mut Readings) {
        let subscribe = || {
            let mask = if process_events { ALL_EVENTS } else { DEVICE_EVENTS };
            // SAFETY: the function takes only an index.
            check(unsafe { foreign!(gpu.library, "rsmi_event_notification_init", gpu.index => u32) }).ok()?;
            // SAFETY: the function takes an index and a mask.
            check(unsafe { foreign!(gpu.library, "rsmi_event_notification_mask_set", gpu.index => u32, mask => u64) })
                .ok()?;
            Some(GpuEvents::default())
        };
        if self.0.entry(gpu.index).or_insert_with(subscribe).is_some() {
            self.poll(gpu);
        }
        if let Some(Some(events)) = self.0.get_mut(&gpu.index) {
            readings.number(KFD_EVENTS, Ok(events.count as f64));
            readings.events.append(&mut events.waiting);
        }
    }

    /// Each call may give any GPU's event. It is asked for one at a time, since the size of a row differs by version.
    fn poll(&mut self, gpu: RsmiGpu) {
        for _ in 0..MAX_PER_POLL {
            let mut event = Out::new();
            let mut count = 1;
            // SAFETY: `count` allows one row, and an `Out` holds a row of any version.
            let status = unsafe {
                foreign!(gpu.library, "rsmi_event_notification_get", 0 => i32, &mut count => &mut u32, &mut event => &mut Out)
            };
            // Status 11 means that there are more.
            if !matches!(status, Some(0 | 11)) || count == 0 {
                return;
            }
            let known = KINDS.get((event.u32(4) as usize).wrapping_sub(1));
            if let (Some(Some(events)), Some(&(kind, class, message))) = (self.0.get_mut(&event.u32(0)), known) {
                events.count += 1;
                if events.waiting.len() < MAX_WAITING {
                    events.waiting.push(Occurrence::new(kind, class, message));
                }
            }
        }
    }
}
