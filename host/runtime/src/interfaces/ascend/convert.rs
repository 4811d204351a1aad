//! From the core's types for Ascend to the WIT's.

use crate::bindings::ascend::{self as wit, TaskKind::*};
use accelmon_core::text::clip;
use accelmon_protocols::ascend::{Fault, FaultKind, ProfilerReport, Task};
use accelmon_protocols::compute::ErrorKind;

const MAX_MESSAGE_BYTES: usize = 1 << 10;

/// In the order of the runtime's numbers.
#[rustfmt::skip]
const TASK_KINDS: [wit::TaskKind; 22] = [
    Kernel, EventRecord, EventWait, FusionStart, FusionEnd, KernelEx, Hccl, StreamSwitch, StreamActive, LabelSet,
    LabelSwitch, LabelGoto, ProfilerTrace, MemcpyAsync, NotifyRecord, NotifyWait, ReduceAsync, RdmaSend, EventReset,
    ModelEndGraph, StreamSwitchN, RdmaDbSend,
];

impl From<Fault> for wit::Fault {
    fn from(Fault { kind, code, message }: Fault) -> Self {
        let kind = match kind {
            FaultKind::Common(ErrorKind::Denied) => wit::FaultKind::Denied,
            FaultKind::Common(ErrorKind::Busy) => wit::FaultKind::Busy,
            FaultKind::Common(ErrorKind::Unavailable) => wit::FaultKind::Unavailable,
            FaultKind::Common(ErrorKind::Unsupported) => wit::FaultKind::Unsupported,
            FaultKind::Common(ErrorKind::Invalid) => wit::FaultKind::Invalid,
            FaultKind::Common(ErrorKind::OutOfMemory) => wit::FaultKind::Exhausted,
            FaultKind::Common(ErrorKind::Failed) => wit::FaultKind::Failed,
            FaultKind::Timeout => wit::FaultKind::Timeout,
            FaultKind::Hardware => wit::FaultKind::Hardware,
        };
        Self { kind, code, message: clip(&message, MAX_MESSAGE_BYTES) }
    }
}

impl From<Task> for wit::Task {
    fn from(Task { kind, stream, subject, bytes }: Task) -> Self {
        Self { kind: TASK_KINDS.get(kind as usize).copied().unwrap_or(Unknown), stream_id: stream, subject, bytes }
    }
}

impl From<ProfilerReport> for wit::ProfilerReport {
    fn from(ProfilerReport { module, kind, tag, data }: ProfilerReport) -> Self {
        Self { module, kind, tag, data }
    }
}
