//! What the daemon and a compute worker say to each other. `wit/compute.wit` describes the same things to plugins.

use super::{Comparison, Pattern};
use accelmon_core::{DeviceInfo, PciAddress};
use accelmon_worker::ReplyTo;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// For one `Read` or `Write`, which keeps bulk data out of the daemon and the guest.
pub const MAX_TRANSFER_BYTES: u64 = 1 << 20;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorKind {
    Denied,
    Busy,
    Unavailable,
    Unsupported,
    Invalid,
    OutOfMemory,
    Failed,
}

impl ErrorKind {
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }

    /// An error of this kind, unless the condition holds.
    pub fn unless(self, condition: bool, message: impl FnOnce() -> String) -> Result<()> {
        if condition { Ok(()) } else { Err(self.because(message())) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Opening {
    pub device: DeviceInfo,
    /// The node's other cards, for a runtime whose addresses are not complete.
    pub other_cards: Vec<PciAddress>,
    /// The backend's encoded options, such as a library's path or a planted fault.
    pub options: Vec<u8>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Capabilities {
    pub runtime: String,
    /// Why the device runs no kernels.
    pub no_kernels: Option<String>,
    pub device_memory: u64,
    pub host_memory: u64,
    /// Device buffers count against `host_memory` too.
    pub integrated: bool,
    pub largest_buffer: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BufferId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KernelId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Place {
    Device,
    Host,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub buffer: BufferId,
    pub offset: u64,
    pub length: u64,
}

impl Span {
    pub fn start_of(buffer: BufferId, length: u64) -> Self {
        Self { buffer, offset: 0, length }
    }

    /// For two of one length.
    pub fn overlaps(self, other: Self) -> bool {
        self.buffer == other.buffer && self.offset.abs_diff(other.offset) < self.length
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.offset as usize..(self.offset + self.length) as usize
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Argument {
    Buffer(BufferId),
    U32(u32),
    U64(u64),
    F32(f32),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub kernel: KernelId,
    pub arguments: Vec<Argument>,
    pub grid: Vec<u32>,
    /// Empty for the runtime's choice.
    pub group: Vec<u32>,
}

/// A request that works on the device is answered with the time that the device took.
#[derive(Debug, Serialize, Deserialize)]
pub enum ComputeRequest {
    /// Lowers what the session may allocate.
    Restrict {
        device_memory: u64,
        host_memory: u64,
        reply: ReplyTo<Capabilities>,
    },
    Allocate(Place, u64, ReplyTo<Result<BufferId>>),
    Release(BufferId, ReplyTo<Result<()>>),
    Write {
        buffer: BufferId,
        offset: u64,
        data: Vec<u8>,
        reply: ReplyTo<Result<()>>,
    },
    Read(Span, ReplyTo<Result<Vec<u8>>>),
    Fill(Span, u8, ReplyTo<Result<Duration>>),
    Copy {
        source: Span,
        target: BufferId,
        offset: u64,
        reply: ReplyTo<Result<Duration>>,
    },
    WritePattern(Span, Pattern, ReplyTo<Result<Duration>>),
    CheckPattern {
        span: Span,
        pattern: Pattern,
        invert: bool,
        reply: ReplyTo<Result<Comparison>>,
    },
    Build {
        source: String,
        names: Vec<String>,
        reply: ReplyTo<Result<Vec<KernelId>>>,
    },
    Launch(Launch, ReplyTo<Result<Duration>>),
}
