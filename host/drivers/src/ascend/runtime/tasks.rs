//! The task-generation callback, which keeps each task's record without its addresses.

use super::api::Handle;
use crate::ffi::Out;
use accelmon_protocols::ascend::Task;
use parking_lot::Mutex;
use std::collections::BTreeMap;

const MAX_TASKS_OF_MODEL: usize = 4096;

/// By the model's handle.
static TASKS: Mutex<BTreeMap<usize, Vec<Task>>> = Mutex::new(BTreeMap::new());

pub type Callback = extern "C" fn(Handle, Option<&[u8; 48]>) -> i32;

pub extern "C" fn on_task(model: Handle, record: Option<&[u8; 48]>) -> i32 {
    let Some(record) = record.copied().map(Out::copy_of) else { return 0 };
    let kind = record.u32(0);
    let subject = match kind {
        // Events, stream activation, notifies, and the end of a graph.
        1 | 2 | 18 | 8 | 14 | 15 | 19 => Some(record.u32(8)),
        // Labels.
        9 | 11 => Some(record.u16(8).into()),
        // The stream that a switch leads to.
        7 => Some(record.u32(24)),
        _ => None,
    };
    let bytes = matches!(kind, 13 | 16).then(|| record.u64(32));
    let mut all = TASKS.lock();
    let tasks = all.entry(model.0).or_default();
    if tasks.len() < MAX_TASKS_OF_MODEL {
        tasks.push(Task { kind, stream: record.u32(4), subject, bytes });
    }
    0
}

pub fn of(model: Handle) -> Vec<Task> {
    TASKS.lock().get(&model.0).cloned().unwrap_or_default()
}

/// Drops a destroyed model's tasks, since the next model may get the same handle.
pub fn forget(model: Handle) {
    TASKS.lock().remove(&model.0);
}
