//! Address, moving-inversion and random patterns verify over nearly all of the device's free memory.

use accelmon_sdk::compute::{self, Comparison, Pattern, PatternKind, Place, Session, Span};
use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, export};
use std::time::Instant;

/// Far larger than any cache, and long enough to hide the cost of a launch.
const PIECE_BYTES: u64 = 2 << 30;
const LONG_SECONDS: f64 = 180.0;
/// Neighbouring bits differ in the first, and neighbouring pairs and bytes in the others.
const CONSTANTS: [u64; 4] = [0x5555_5555_5555_5555, 0x3333_3333_3333_3333, 0x00ff_00ff_00ff_00ff, 0];
const ACTION: &str = "drain the device and reset it, so that bad pages retire; replace it if this comes back";

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Vram {
    percent_of_free: u8,
}

impl Default for Vram {
    fn default() -> Self {
        Self { percent_of_free: 95 }
    }
}

impl Diagnostic for Vram {
    fn describe(&mut self) -> Result<Description> {
        if !(1..=100).contains(&self.percent_of_free) {
            return Err("[config]: percent_of_free must be from 1 to 100".into());
        }
        Ok(compute::describe(2, 600.0, "Test patterns verify over the device's free memory"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        Ok(compute::test(run, |session| self.test(session, run)))
    }
}

impl Vram {
    fn test(&self, session: &Session, run: &Run) -> compute::Result<Outcome> {
        let limits = session.describe();
        run.progress(0.0, "allocating");
        let wanted = limits.device_memory / 100 * u64::from(self.percent_of_free);
        let pieces = compute::allocate_pieces(session, Place::Device, wanted, PIECE_BYTES)?;
        let mut memory = Memory { session, pieces, moved: 0, seconds: 0.0 };
        // Without kernels every pass crosses the link, and takes a hundred times as long.
        let constants = &CONSTANTS[..if limits.no_kernels.is_some() { 1 } else { CONSTANTS.len() }];
        let first_round: Vec<_> = [("address", Pattern::new(PatternKind::Address, 0))]
            .into_iter()
            .chain(constants.iter().map(|&word| ("moving-inversion", Pattern::new(PatternKind::Constant, word))))
            .chain([("random", Pattern::random())])
            .collect();
        let further = (0..64).cycle().flat_map(|bit| {
            [("walking-bit", Pattern::new(PatternKind::Constant, 1 << bit)), ("random", Pattern::random())]
        });
        let began = Instant::now();
        let seconds = run.duration(0.0, 0.0, LONG_SECONDS);
        let least = first_round.len();
        let bytes = memory.bytes();
        let mut patterns = 0;
        for (name, pattern) in first_round.into_iter().chain(further) {
            let done = (patterns as f64 / least as f64).min(began.elapsed().as_secs_f64() / seconds);
            if done >= 1.0 {
                break;
            }
            run.progress(done, &format!("{name} pattern"));
            let found = memory.march(pattern)?;
            if let Some(damage) = found.damage() {
                let fault = compute::hardware_fault(format!("the {name} pattern has {damage}"), ACTION);
                return Ok(fault.measured("tested", bytes as f64, "bytes").measured(
                    "wrong_words",
                    found.wrong_words as f64,
                    "",
                ));
            }
            patterns += 1;
        }
        let tested = compute::size_text(bytes);
        let free = compute::size_text(limits.device_memory);
        Ok(Outcome::pass(format!("{patterns} patterns verify over {tested} of the {free} free"))
            .measured("tested", bytes as f64, "bytes")
            .measured("bandwidth", memory.moved as f64 / memory.seconds, "bytes_per_second"))
    }
}

struct Memory<'a> {
    session: &'a Session,
    pieces: Vec<(u64, Span)>,
    /// Bytes read and written, and the device's time for them.
    moved: u64,
    seconds: f64,
}

impl Memory<'_> {
    fn bytes(&self) -> u64 {
        self.pieces.iter().map(|(_, span)| span.length).sum()
    }

    /// Writes everywhere, checks and inverts going up, again going down, and checks once more.
    ///
    /// So every bit holds both values, and a write that lands elsewhere is seen from either side. It stops at the first
    /// sweep that finds anything.
    fn march(&mut self, pattern: Pattern) -> compute::Result<Comparison> {
        for &(origin, span) in &self.pieces {
            self.seconds += self.session.write_pattern(span, pattern.at(origin))?;
        }
        self.moved += self.bytes();
        let mut found = Comparison::none();
        for (expected, invert) in [(pattern, true), (pattern.inverse(), true), (pattern, false)] {
            for &(origin, span) in &self.pieces {
                found.add(self.session.check_pattern(span, expected.at(origin), invert)?);
            }
            self.moved += self.bytes() * if invert { 2 } else { 1 };
            self.pieces.reverse();
            if found.wrong_words > 0 {
                break;
            }
        }
        self.seconds += found.seconds;
        self.pieces.sort_by_key(|&(origin, _)| origin);
        found.examples.sort_by_key(|example| example.position);
        Ok(found)
    }
}

export!(diagnostic: Vram);
