//! A kernel runs on the device, and its result is right.

use accelmon_sdk::compute::{self, Argument, Pattern, Place, Session, Span};
use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, export};

/// Enough groups to reach every compute unit of the largest devices.
const ITEMS: u32 = 1 << 17;
/// Integer and floating-point arithmetic. The product stays below 2^24, so it is exact on any device.
const SOURCE: &str = "
kernel void scramble(uint seed, global uint *results) {
    uint hash = ((uint)get_global_id(0) ^ seed) * 2654435761u;
    results[get_global_id(0)] = hash ^ (uint)((float)(hash >> 20) * (float)(hash & 4095));
}";

fn expected(item: u32, seed: u32) -> u32 {
    let hash = (item ^ seed).wrapping_mul(2_654_435_761);
    hash ^ ((hash >> 20) * (hash & 4095))
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct ComputeQueue {}

impl Diagnostic for ComputeQueue {
    fn describe(&mut self) -> Result<Description> {
        Ok(compute::describe(1, 60.0, "A kernel runs, and its result is right"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        Ok(compute::test(run, |session| launch_and_check(session, if run.level < 3 { 1 } else { 200 })))
    }
}

fn launch_and_check(session: &Session, launches: u32) -> compute::Result<Outcome> {
    let kernel = session.build(SOURCE, &["scramble".into()])?[0];
    let results = Span::allocate(session, Place::Device, u64::from(ITEMS) * 4)?;
    let mut seconds = 0.0;
    for _ in 0..launches {
        let seed = Pattern::random().seed as u32;
        seconds +=
            session.launch(kernel, &[Argument::Uint32(seed), Argument::Buffer(results.buffer)], &[ITEMS], &[])?;
        let bytes = session.read(results)?;
        let found = (0..).zip(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
        let mut wrong = found.filter(|&(item, found)| found != expected(item, seed));
        if let Some((item, found)) = wrong.next() {
            let count = 1 + wrong.count();
            let right = expected(item, seed);
            let reason =
                format!("{count} of {ITEMS} results are wrong: item {item} is {found:#010x} for {right:#010x}");
            return Ok(compute::hardware_fault(reason, "drain the device, and run level 2 to narrow it down"));
        }
    }
    let reason = format!("all {ITEMS} results are right, with {}", session.describe().runtime);
    Ok(Outcome::pass(reason).measured("kernel_time", seconds / f64::from(launches), "seconds"))
}

export!(diagnostic: ComputeQueue);
