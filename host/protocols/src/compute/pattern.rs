//! Test patterns, and the CPU's way of writing and checking them.

use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

pub const MAX_EXAMPLES: usize = 16;

/// A backend's kernels know these by number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum PatternKind {
    Constant = 0,
    Address = 1,
    Random = 2,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pattern {
    pub kind: PatternKind,
    pub seed: u64,
    /// The position of the first byte.
    pub origin: u64,
    pub inverted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mismatch {
    pub position: u64,
    pub expected: u64,
    pub found: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    pub took: Duration,
    pub wrong_words: u64,
    pub wrong_bits: u64,
    pub examples: Vec<Mismatch>,
}

impl Pattern {
    /// The same pattern, for a span that begins this much later.
    pub fn advanced(self, bytes: u64) -> Self {
        Self { origin: self.origin.wrapping_add(bytes), ..self }
    }

    /// What every word is exclusive-ored with last.
    pub fn mask(self) -> u64 {
        if self.inverted { u64::MAX } else { 0 }
    }

    /// The hash is cheap enough for a GPU to keep up with its memory.
    #[inline]
    fn word(self, position: u64) -> u64 {
        let stir = |word: u64, odd: u64| word.wrapping_mul(odd) ^ (word.wrapping_mul(odd) >> 32);
        self.mask()
            ^ match self.kind {
                PatternKind::Constant => self.seed,
                PatternKind::Address => position ^ self.seed,
                PatternKind::Random => stir(stir(position ^ self.seed, 0x9e37_79b9_7f4a_7c15), 0xd6e8_feb8_6659_fd93),
            }
    }

    pub(super) fn write(self, bytes: &mut [u8]) -> Duration {
        let began = Instant::now();
        let mut position = self.origin;
        for word in bytes.as_chunks_mut().0 {
            *word = self.word(position).to_le_bytes();
            position = position.wrapping_add(8);
        }
        began.elapsed()
    }

    /// Adds what it finds to `comparison`.
    pub(super) fn check(self, bytes: &mut [u8], invert: bool, comparison: &mut Comparison) {
        let began = Instant::now();
        let mut position = self.origin;
        for word in bytes.as_chunks_mut().0 {
            let expected = self.word(position);
            let found = u64::from_le_bytes(*word);
            if found != expected {
                comparison.wrong_words += 1;
                comparison.wrong_bits |= expected ^ found;
                if comparison.examples.len() < MAX_EXAMPLES {
                    comparison.examples.push(Mismatch { position, expected, found });
                }
            }
            if invert {
                *word = (!expected).to_le_bytes();
            }
            position = position.wrapping_add(8);
        }
        comparison.took += began.elapsed();
    }
}
