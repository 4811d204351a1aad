//! Collects the fault events that the library delivers on a thread of its own.
#![allow(unsafe_code)]

use super::api::Npu;
use crate::ffi::{Library, Out, foreign};
use parking_lot::Mutex;
use std::collections::VecDeque;

/// The cap is for all chips together. Beyond it the oldest events are dropped, and a standing fault still shows among
/// the error codes.
const MAX_WAITING: usize = 1024;
const EVENT_BYTES: usize = 360;

/// Each with its chip's logic id.
static WAITING: Mutex<VecDeque<(i32, ChipFault)>> = Mutex::new(VecDeque::new());

pub struct ChipFault {
    pub code: u32,
    /// From 0 for a notice to 3 for critical, like the health level.
    pub severity: u32,
    pub is_cleared: bool,
    pub text: Option<String>,
}

/// All zeros lets every event through.
#[repr(C)]
struct Filter([u64; 6]);

type Handler = extern "C" fn(Option<&[u8; EVENT_BYTES]>);

/// Asks for fault events. A refusal, as in a container, is ignored, since the error codes still report faults.
pub fn subscribe(library: Library, is_v2: bool) {
    let all = Filter([0; 6]);
    // SAFETY: both functions take the filter by value, and a handler that lives as long as the process.
    unsafe {
        match is_v2 {
            true => {
                foreign!(library, "dcmiv2_subscribe_fault_event", -1 => i32, all => Filter, on_fault_event => Handler)
            }
            false => {
                foreign!(library, "dcmi_subscribe_fault_event", -1 => i32, -1 => i32, all => Filter, on_fault_event => Handler)
            }
        }
    };
}

extern "C" fn on_fault_event(event: Option<&[u8; EVENT_BYTES]>) {
    let Some(event) = event.copied().map(Out::copy_of).filter(|event| event.i32(0) == 0) else { return };
    let severity = event.u8(18).into();
    let is_cleared = event.u8(19) == 0;
    let mut waiting = WAITING.lock();
    if waiting.len() == MAX_WAITING {
        waiting.pop_front();
    }
    waiting.push_back((
        event.u16(12).into(),
        ChipFault { code: event.u32(8), severity, is_cleared, text: event.text(40, 256) },
    ));
}

pub fn take(npu: Npu) -> Vec<ChipFault> {
    let mut waiting = WAITING.lock();
    let (own, others): (VecDeque<_>, _) = waiting.drain(..).partition(|(logic, _)| *logic == npu.chip.logic);
    *waiting = others;
    own.into_iter().map(|(_, fault)| fault).collect()
}
