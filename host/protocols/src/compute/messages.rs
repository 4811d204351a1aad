//! What the daemon and a compute worker say to each other. `wit/compute.wit` describes the same things to plugins.

use super::{Comparison, Pattern};
use accelmon_core::{DeviceInfo, PciAddress};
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
    /// For the backend, such as a library's path or a planted fault.
    pub options: Vec<String>,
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

/// Each is answered with a `Result<Reply>`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Lowers what the session may allocate.
    Restrict {
        device_memory: u64,
        host_memory: u64,
    },
    Allocate(Place, u64),
    Release(BufferId),
    Write {
        buffer: BufferId,
        offset: u64,
        data: Vec<u8>,
    },
    Read(Span),
    Fill(Span, u8),
    Copy {
        source: Span,
        target: BufferId,
        offset: u64,
    },
    WritePattern(Span, Pattern),
    CheckPattern {
        span: Span,
        pattern: Pattern,
        invert: bool,
    },
    Build {
        source: String,
        names: Vec<String>,
    },
    Launch(Launch),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Restricted(Capabilities),
    Buffer(BufferId),
    Bytes(Vec<u8>),
    Took(Duration),
    Compared(Comparison),
    Kernels(Vec<KernelId>),
}
