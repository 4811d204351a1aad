//! For diagnostics that load a device. Sessions exist only in wasm, so try these with `accelmon plugin test`.

pub use crate::bindings::diagnostic::accelmon::plugin::compute::*;

use crate::diagnostic::Description;
use crate::{Outcome, Run, Verdict, health};
use std::hash::{BuildHasher, RandomState};

pub type Result<T> = std::result::Result<T, ComputeError>;

/// Every size is a multiple of this, which suits patterns and pages alike.
const ALIGNMENT: u64 = 4096;
const NAMED_MISMATCHES: usize = 4;

/// Describes a test of each device that needs the grant `compute`.
pub fn describe(level: u8, expected_seconds: f64, summary: &str) -> Description {
    let mut description = Description { level, expected_seconds, ..Description::new(summary) };
    description.about.grants.push("compute".into());
    description
}

/// Runs a test in a session on the run's device. What the device cannot do is a skip, and any other trouble an error.
pub fn test(run: &Run, test: impl FnOnce(&Session) -> Result<Outcome>) -> Outcome {
    open(run.device()).and_then(|session| test(&session)).unwrap_or_else(Outcome::from)
}

impl From<ComputeError> for Outcome {
    fn from(error: ComputeError) -> Self {
        match error.kind {
            ErrorKind::Unsupported => Self::skip(error.message),
            ErrorKind::Busy => Self::new(Verdict::Error, error.message).action("run it again when the device is idle"),
            _ => Self::new(Verdict::Error, error.message),
        }
    }
}

/// A failure for wrong data or a wrong result. Its incident stays open until the operator acknowledges it.
pub fn hardware_fault(reason: String, action: &str) -> Outcome {
    health::mark_lasting();
    Outcome::fail(reason).action(action)
}

/// Such as `512 MiB`.
pub fn size_text(bytes: u64) -> String {
    if bytes >= 4 << 30 {
        format!("{} GiB", bytes >> 30)
    } else if bytes >= 4 << 20 {
        format!("{} MiB", bytes >> 20)
    } else {
        format!("{} KiB", bytes >> 10)
    }
}

impl Span {
    pub fn allocate(session: &Session, place: Place, bytes: u64) -> Result<Self> {
        Ok(Self { buffer: session.allocate(place, bytes)?, offset: 0, length: bytes })
    }
}

impl Pattern {
    pub fn new(kind: PatternKind, seed: u64) -> Self {
        Self { kind, seed, origin: 0, inverted: false }
    }

    /// A random pattern with a new seed.
    pub fn random() -> Self {
        Self::new(PatternKind::Random, RandomState::new().hash_one(0))
    }

    pub fn inverse(self) -> Self {
        Self { inverted: !self.inverted, ..self }
    }

    pub fn at(self, origin: u64) -> Self {
        Self { origin, ..self }
    }
}

/// Allocates about `bytes` in pieces of at most `piece`. Each comes with its position in the whole.
pub fn allocate_pieces(session: &Session, place: Place, bytes: u64, piece: u64) -> Result<Vec<(u64, Span)>> {
    let bytes = bytes / ALIGNMENT * ALIGNMENT;
    let piece = piece.min(session.describe().largest_buffer) / ALIGNMENT * ALIGNMENT;
    if bytes.min(piece) == 0 {
        let message = "too little memory is free, or host_memory under [diagnostics] is too low".into();
        return Err(ComputeError { kind: ErrorKind::OutOfMemory, message });
    }
    let origins = (0..bytes.div_ceil(piece)).map(|position| position * piece);
    origins.map(|origin| Ok((origin, Span::allocate(session, place, piece.min(bytes - origin))?))).collect()
}

impl Comparison {
    pub fn none() -> Self {
        Self { seconds: 0.0, wrong_words: 0, wrong_bits: 0, examples: Vec::new() }
    }

    /// Takes in the comparison of another part of the same memory.
    pub fn add(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.wrong_words += other.wrong_words;
        self.wrong_bits |= other.wrong_bits;
        self.examples.extend(other.examples);
    }

    /// The count, the bits and the first offsets, if anything was wrong.
    pub fn damage(&self) -> Option<String> {
        let example = |Mismatch { position, expected, found }: &Mismatch| {
            format!("offset {position:#x} holds {found:#018x} for {expected:#018x}")
        };
        let examples: Vec<_> = self.examples.iter().take(NAMED_MISMATCHES).map(example).collect();
        let bits: Vec<_> = (0..64).filter(|bit| self.wrong_bits >> bit & 1 == 1).map(|bit| bit.to_string()).collect();
        let bits = match bits.len() {
            1 => format!("bit {}", bits[0]),
            2..=8 => format!("bits {}", bits.join(", ")),
            _ => format!("bits {:#018x}", self.wrong_bits),
        };
        let words = if self.wrong_words == 1 { "word" } else { "words" };
        (self.wrong_words > 0)
            .then(|| format!("{} wrong {words}, in {bits}: {}", self.wrong_words, examples.join(", ")))
    }
}
