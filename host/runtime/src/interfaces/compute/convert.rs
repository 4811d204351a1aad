//! Between the WIT's types for compute and the core's.

use crate::active::ClaimedSession;
use crate::bindings::compute as wit;
use accelmon_core::text::clip;
use accelmon_protocols::compute::*;

/// Enough for a compiler's first complaints.
const MAX_MESSAGE_BYTES: usize = 4 << 10;

impl From<Error> for wit::ComputeError {
    fn from(error: Error) -> Self {
        let kind = match error.kind {
            ErrorKind::Denied => wit::ErrorKind::Denied,
            ErrorKind::Busy => wit::ErrorKind::Busy,
            ErrorKind::Unavailable => wit::ErrorKind::Unavailable,
            ErrorKind::Unsupported => wit::ErrorKind::Unsupported,
            ErrorKind::Invalid => wit::ErrorKind::Invalid,
            ErrorKind::OutOfMemory => wit::ErrorKind::OutOfMemory,
            ErrorKind::Failed => wit::ErrorKind::Failed,
        };
        Self { kind, message: clip(&error.message, MAX_MESSAGE_BYTES) }
    }
}

impl From<Capabilities> for wit::Capabilities {
    fn from(capabilities: Capabilities) -> Self {
        let Capabilities { runtime, no_kernels, device_memory, host_memory, integrated, largest_buffer } = capabilities;
        Self { runtime, no_kernels, device_memory, host_memory, integrated, largest_buffer }
    }
}

impl From<Comparison> for wit::Comparison {
    fn from(Comparison { took, wrong_words, wrong_bits, examples }: Comparison) -> Self {
        let example = |Mismatch { position, expected, found }| wit::Mismatch { position, expected, found };
        Self {
            seconds: took.as_secs_f64(),
            wrong_words,
            wrong_bits,
            examples: examples.into_iter().map(example).collect(),
        }
    }
}

impl From<wit::Place> for Place {
    fn from(place: wit::Place) -> Self {
        match place {
            wit::Place::Device => Self::Device,
            wit::Place::Host => Self::Host,
        }
    }
}

impl From<wit::Pattern> for Pattern {
    fn from(wit::Pattern { kind, seed, origin, inverted }: wit::Pattern) -> Self {
        let kind = match kind {
            wit::PatternKind::Constant => PatternKind::Constant,
            wit::PatternKind::Address => PatternKind::Address,
            wit::PatternKind::Random => PatternKind::Random,
        };
        Self { kind, seed, origin, inverted }
    }
}

impl ClaimedSession {
    pub(super) fn buffer(&self, number: u32) -> Result<BufferId> {
        self.buffers.find(number).map(BufferId)
    }

    pub(super) fn span(&self, wit::Span { buffer, offset, length }: wit::Span) -> Result<Span> {
        Ok(Span { buffer: self.buffer(buffer)?, offset, length })
    }

    pub(super) fn argument(&self, argument: wit::Argument) -> Result<Argument> {
        Ok(match argument {
            wit::Argument::Buffer(buffer) => Argument::Buffer(self.buffer(buffer)?),
            wit::Argument::Uint32(number) => Argument::U32(number),
            wit::Argument::Uint64(number) => Argument::U64(number),
            wit::Argument::Float32(number) => Argument::F32(number),
        })
    }
}
