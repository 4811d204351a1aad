//! One series' past samples, in chunks of a little over 12 bytes a sample, under one budget for the node.

use crate::Moment;
use crate::watch::Retention;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

const CHUNK_SAMPLES: usize = 64;
/// A chunk with its allocator header and its share of the queue.
const CHUNK_BYTES: usize = size_of::<Chunk>() + 32;

/// The memory that all history shares.
#[derive(Debug, Default)]
pub struct Budget {
    max_chunks: AtomicUsize,
    chunks: AtomicUsize,
    series: AtomicUsize,
    dropped: AtomicU64,
    /// How many chunks have ever been begun.
    begun: AtomicU64,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self { max_chunks: (bytes / CHUNK_BYTES).into(), ..Self::default() }
    }

    pub fn resize(&self, bytes: usize) {
        self.max_chunks.store(bytes / CHUNK_BYTES, Relaxed);
    }

    pub fn used_bytes(&self) -> usize {
        self.chunks.load(Relaxed) * CHUNK_BYTES
    }

    /// Samples that a retention wanted and the budget could not hold.
    pub fn dropped_samples(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// How much history has ever been stored, in multiples of the budget.
    pub fn turnover(&self) -> f64 {
        self.begun.load(Relaxed) as f64 / self.max_chunks.load(Relaxed).max(1) as f64
    }

    /// Whether a series that holds this many chunks must drop its oldest before it gets another.
    ///
    /// Once seven eighths of the budget are used, no series grows past an equal share, so a new one still finds room.
    fn is_over_share(&self, held: usize) -> bool {
        let soft_limit = self.max_chunks.load(Relaxed) * 7 / 8;
        if self.chunks.load(Relaxed) < soft_limit {
            return false;
        }
        let equal_share = soft_limit / self.series.load(Relaxed).max(1);
        held >= equal_share.max(1)
    }

    /// Counts one more chunk as used. Returns false if the budget has none left.
    fn try_reserve_chunk(&self) -> bool {
        self.chunks
            .fetch_update(Relaxed, Relaxed, |used| (used < self.max_chunks.load(Relaxed)).then_some(used + 1))
            .is_ok()
    }
}

struct Chunk {
    start: Moment,
    /// How many samples the series had before this chunk.
    first: u64,
    len: usize,
    offsets: [u32; CHUNK_SAMPLES],
    values: [f64; CHUNK_SAMPLES],
}

impl Chunk {
    fn time(&self, position: usize) -> Moment {
        Moment(self.start.0 + i64::from(self.offsets[position]))
    }

    fn end(&self) -> u64 {
        self.first + self.len as u64
    }
}

/// Samples in time order. Chunks are never empty.
#[derive(Default)]
pub struct History {
    chunks: VecDeque<Box<Chunk>>,
}

impl History {
    /// Adds a sample that is later than the last.
    #[inline]
    pub fn push(&mut self, at: Moment, value: f64, retentions: &[Retention], budget: &Budget) {
        if let Some(chunk) = self.chunks.back_mut()
            && chunk.len < CHUNK_SAMPLES
            && let Ok(offset) = u32::try_from(at.0 - chunk.start.0)
        {
            chunk.offsets[chunk.len] = offset;
            chunk.values[chunk.len] = value;
            chunk.len += 1;
        } else {
            self.start_chunk(at, value, retentions, budget);
        }
    }

    fn start_chunk(&mut self, at: Moment, value: f64, retentions: &[Retention], budget: &Budget) {
        let first = self.end();
        self.trim(at, retentions, budget);
        while budget.is_over_share(self.chunks.len()) || !budget.try_reserve_chunk() {
            let Some(dropped) = self.pop(budget) else {
                budget.dropped.fetch_add(1, Relaxed);
                return;
            };
            budget.dropped.fetch_add(dropped as u64, Relaxed);
        }
        if self.chunks.is_empty() {
            budget.series.fetch_add(1, Relaxed);
        }
        budget.begun.fetch_add(1, Relaxed);
        let offsets = [0; CHUNK_SAMPLES];
        let values = [value; CHUNK_SAMPLES];
        self.chunks.push_back(Box::new(Chunk { start: at, first, len: 1, offsets, values }));
    }

    /// Frees the chunks that no retention wants any more.
    pub fn trim(&mut self, now: Moment, retentions: &[Retention], budget: &Budget) {
        let end = self.end();
        while let Some(oldest) = self.chunks.front() {
            let age = now.since(oldest.time(oldest.len - 1));
            let newer = end - oldest.end();
            if retentions.iter().any(|kept| age <= kept.age && newer < kept.samples as u64) {
                break;
            }
            self.pop(budget);
        }
    }

    /// Frees the oldest chunk, and returns how many samples it held.
    fn pop(&mut self, budget: &Budget) -> Option<usize> {
        let chunk = self.chunks.pop_front()?;
        budget.chunks.fetch_sub(1, Relaxed);
        if self.chunks.is_empty() {
            budget.series.fetch_sub(1, Relaxed);
        }
        if self.chunks.len() < self.chunks.capacity() / 4 {
            self.chunks.shrink_to(self.chunks.len() * 2);
        }
        Some(chunk.len)
    }

    fn end(&self) -> u64 {
        self.chunks.back().map_or(0, |chunk| chunk.end())
    }

    pub fn len(&self) -> usize {
        self.chunks.front().map_or(0, |oldest| (self.end() - oldest.first) as usize)
    }

    /// The samples from `since` on that are among the newest `within`. Finding the first takes logarithmic time.
    pub fn since(&self, since: Moment, within: usize) -> impl Iterator<Item = (Moment, f64)> {
        let first = self.end().saturating_sub(within as u64);
        let skipped = self.chunks.partition_point(|chunk| chunk.end() <= first || chunk.time(chunk.len - 1) < since);
        self.chunks.range(skipped..).flat_map(move |chunk| {
            let too_old = chunk.offsets[..chunk.len].partition_point(|&at| chunk.start.0 + i64::from(at) < since.0);
            let start = too_old.max(first.saturating_sub(chunk.first) as usize);
            (start..chunk.len).map(|position| (chunk.time(position), chunk.values[position]))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use std::time::Duration;

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn answers_like_a_plain_list(
            gaps in prop::collection::vec(prop_oneof![9 => 1..2_000_000i64, 1 => 1..9_000_000_000i64], 1..400),
            samples in 1..300usize,
            age in 1..20_000_000_000u64,
        ) {
            let budget = Budget::new(1 << 20);
            let mut history = History::default();
            let mut list = Vec::new();
            let retention = Retention { age: Duration::from_micros(age), samples };
            let mut now = Moment(0);
            for gap in gaps {
                now.0 += gap;
                history.push(now, gap as f64, &[retention], &budget);
                list.push((now, gap as f64));
            }
            let since = now - retention.age;
            let newest = &list[list.len().saturating_sub(samples)..];
            let expected: Vec<_> = newest.iter().copied().filter(|&(at, _)| at >= since).collect();
            prop_assert_eq!(history.since(since, samples).collect::<Vec<_>>(), expected);
            prop_assert!(history.len() < samples + 2 * CHUNK_SAMPLES);
        }
    }

    #[test]
    fn the_budget_holds_and_a_late_series_gets_its_share() {
        let budget = Budget::new(100 * CHUNK_BYTES);
        let mut early = History::default();
        let mut late = History::default();
        for at in 0..40_000 {
            early.push(Moment(at), 1.0, &[Retention::ALL], &budget);
            if at >= 20_000 {
                late.push(Moment(at), 2.0, &[Retention::ALL], &budget);
            }
            assert!(budget.used_bytes() <= 100 * CHUNK_BYTES);
        }
        assert!(late.len() > 40 * CHUNK_SAMPLES && early.len() > 40 * CHUNK_SAMPLES);
        assert_eq!(budget.dropped_samples() as usize + early.len() + late.len(), 60_000);
        assert!(budget.used_bytes() / (early.len() + late.len()) < 16);
    }
}
