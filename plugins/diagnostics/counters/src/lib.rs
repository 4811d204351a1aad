//! The device's timestamps and counts are plausible for a known workload.

use accelmon_sdk::compute;
use accelmon_sdk::counters::{
    self, Block, CounterId, Data, Dispatch, Options, PipePoint, Profiler, SampleKind, Timing,
};
use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, export};
use std::time::Instant;

const GROUPS: u32 = 4096;
const INVOCATIONS: u64 = GROUPS as u64 * 64;
/// Event 0 of this block counts every cycle, on all of AMD's chips.
const CYCLES: CounterId = CounterId { block: Block::Grbm, instance: None, event: 0 };

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Counters {}

impl Diagnostic for Counters {
    fn describe(&mut self) -> Result<Description> {
        let summary = "Timestamps and counts are plausible for a known workload";
        let mut description = Description { level: 0, expected_seconds: 30.0, ..Description::new(summary) };
        description.about.grants.push("counters".into());
        Ok(description)
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        Ok(counters::open(run.device()).and_then(|profiler| check(&profiler)).unwrap_or_else(Outcome::from))
    }
}

fn check(profiler: &Profiler) -> compute::Result<Outcome> {
    let about = profiler.describe();
    let options = Options { internal_operations: false, flush_caches: false, shaders: None };
    let has_cycles = about.no_counters.is_none() && about.blocks.iter().any(|block| block.block == CYCLES.block);
    let mut kinds = Vec::new();
    if about.no_timing.is_none() {
        kinds.push(SampleKind::Timing(Timing { before: PipePoint::Bottom, after: PipePoint::Bottom }));
    }
    if about.no_query.is_none() {
        kinds.push(SampleKind::Query);
    }
    if has_cycles {
        kinds.push(SampleKind::Cumulative(vec![CYCLES]));
    }
    let mut measured = Vec::new();
    let mut faults = Vec::new();
    for kind in kinds {
        let started = Instant::now();
        let dispatch = Dispatch { spirv: None, groups: (GROUPS, 1, 1), buffer_bytes: 0 };
        match profiler.sample(&kind, options, &dispatch)?.data {
            Data::Timestamps(stamps) => {
                let seconds = (stamps.end - stamps.begin) as f64 * stamps.tick_seconds;
                let waited = started.elapsed();
                let is_simulated = about.scope == counters::Scope::Simulated;
                if seconds <= 0.0 || seconds > waited.as_secs_f64() && !is_simulated {
                    faults.push(format!("its timestamps are {seconds} s apart, in a call that took {waited:.1?}"));
                }
                measured.push(("dispatch_time", seconds, "seconds"));
            }
            Data::Statistics(statistics) => {
                // Vulkan lets a driver run more than were asked for, and never fewer.
                let counted = statistics.last().copied().unwrap_or_default();
                if !(INVOCATIONS..=2 * INVOCATIONS).contains(&counted) {
                    faults.push(format!("it counted {counted} of {INVOCATIONS} invocations"));
                }
                measured.push(("invocations", counted as f64, ""));
            }
            Data::Counts(counts) => {
                if counts[0] == 0 {
                    faults.push("it counted no cycles".into());
                }
                measured.push(("cycles", counts[0] as f64, ""));
            }
            Data::Trace(_) => {}
        }
    }
    let outcome = match (measured.len(), faults.is_empty()) {
        (0, _) => Outcome::skip(format!("{} can sample nothing", about.provider)),
        (kinds, true) => Outcome::pass(format!("{kinds} kinds of sample are plausible, with {}", about.provider)),
        _ => Outcome::fail(faults.join("; ")).action("do not trust profiles of this device; reload its driver"),
    };
    Ok(measured.into_iter().fold(outcome, |outcome, (name, value, unit)| outcome.measured(name, value, unit)))
}

export!(diagnostic: Counters);
