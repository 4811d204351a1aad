//! From the core's types for Ascend to the WIT's.

use crate::bindings::ascend::{self as wit, TaskKind::*};
use accelmon_core::text::clip;
use accelmon_protocols::ascend::{AscendError, AscendErrorKind, ProfilerReport, Task};
use accelmon_protocols::compute::ErrorKind;

const MAX_MESSAGE_BYTES: usize = 1 << 10;

/// In the order of the runtime's numbers.
#[rustfmt::skip]
const TASK_KINDS: [wit::TaskKind; 22] = [
    Kernel, EventRecord, EventWait, FusionStart, FusionEnd, KernelEx, Hccl, StreamSwitch, StreamActive, LabelSet,
    LabelSwitch, LabelGoto, ProfilerTrace, MemcpyAsync, NotifyRecord, NotifyWait, ReduceAsync, RdmaSend, EventReset,
    ModelEndGraph, StreamSwitchN, RdmaDbSend,
];

impl From<AscendError> for wit::Fault {
    fn from(AscendError { kind, code, message }: AscendError) -> Self {
        let kind = match kind {
            AscendErrorKind::Common(ErrorKind::Denied) => wit::FaultKind::Denied,
            AscendErrorKind::Common(ErrorKind::Busy) => wit::FaultKind::Busy,
            AscendErrorKind::Common(ErrorKind::Unavailable) => wit::FaultKind::Unavailable,
            AscendErrorKind::Common(ErrorKind::Unsupported) => wit::FaultKind::Unsupported,
            AscendErrorKind::Common(ErrorKind::Invalid) => wit::FaultKind::Invalid,
            AscendErrorKind::Common(ErrorKind::OutOfMemory) => wit::FaultKind::Exhausted,
            AscendErrorKind::Common(ErrorKind::Failed) => wit::FaultKind::Failed,
            AscendErrorKind::Timeout => wit::FaultKind::Timeout,
            AscendErrorKind::Hardware => wit::FaultKind::Hardware,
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
