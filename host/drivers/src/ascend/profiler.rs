//! The profiler callback that TSD calls, which keeps what it is told as plain data.
#![allow(unsafe_code)]

use accelmon_protocols::ascend::ProfilerReport;
use parking_lot::Mutex;
use std::ffi::c_void;
use std::hash::{DefaultHasher, Hasher};

const MAX_REPORTS: usize = 128;
const MAX_DATA_BYTES: usize = 4096;

const REPORT: u32 = 0;
const GREATEST_LENGTH: u32 = 3;
const HASH: u32 = 4;

static REPORTS: Mutex<Vec<ProfilerReport>> = Mutex::new(Vec::new());

pub type Callback = unsafe extern "C" fn(u32, u32, *mut c_void, u32) -> i32;

#[repr(C)]
struct Payload {
    device: i32,
    length: usize,
    data: *const u8,
}

#[repr(C)]
struct Tagged {
    tag: [u8; 64],
    payload: Payload,
}

#[repr(C)]
struct Hashed {
    payload: Payload,
    hash: u64,
}

/// # Safety
/// `argument` is null, or `length` bytes of the structure that goes with `kind`.
pub unsafe extern "C" fn on_report(module: u32, kind: u32, argument: *mut c_void, length: u32) -> i32 {
    let mut report = ProfilerReport { module, kind, tag: String::new(), data: Vec::new() };
    let holds = |bytes| !argument.is_null() && length as usize >= bytes;
    // SAFETY: each structure is used only for its kind and if it fits, and a payload describes its own data.
    unsafe {
        let bytes = |payload: &Payload| match payload.data.is_null() {
            true => Vec::new(),
            false => std::slice::from_raw_parts(payload.data, payload.length.min(MAX_DATA_BYTES)).to_vec(),
        };
        match kind {
            REPORT if holds(size_of::<Tagged>()) => {
                let tagged = &*argument.cast::<Tagged>();
                report.tag = crate::ffi::Out::copy_of(tagged.tag).text(0, 64).unwrap_or_default();
                report.data = bytes(&tagged.payload);
            }
            GREATEST_LENGTH if holds(size_of::<u32>()) => argument.cast::<u32>().write(MAX_DATA_BYTES as u32),
            HASH if holds(size_of::<Hashed>()) => {
                let hashed = &mut *argument.cast::<Hashed>();
                let mut hasher = DefaultHasher::new();
                report.data = bytes(&hashed.payload);
                hasher.write(&report.data);
                hashed.hash = hasher.finish();
            }
            _ => {}
        }
    }
    let mut reports = REPORTS.lock();
    if reports.len() < MAX_REPORTS {
        reports.push(report);
    }
    0
}

pub fn take() -> Vec<ProfilerReport> {
    std::mem::take(&mut REPORTS.lock())
}
