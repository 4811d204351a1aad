//! A model of two streams, joined by an event, moves new data correctly each time that it is replayed.

use accelmon_sdk::ascend::{self, Buffer, FaultKind, Model, Runtime};
use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, export, health};

const DATA_BYTES: u64 = 256 << 10;
/// The output ends with this many bytes that the model fills.
const FILL_BYTES: u64 = 4096;
const FILL: u8 = 0x5c;
const OUTPUT_BYTES: u64 = DATA_BYTES + FILL_BYTES;
/// By level.
const REPLAYS: [u32; 3] = [8, 64, 512];
const TIMEOUT_MS: u32 = 10_000;
const ACTION: &str = "drain the node, run `accelmon diag --test vram`, and reset the NPU";

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct AscendModel {}

impl Diagnostic for AscendModel {
    fn describe(&mut self) -> Result<Description> {
        Ok(ascend::describe(1, 30.0, "A model of two streams replays with the right data"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        Ok(replay(run).unwrap_or_else(|fault| match fault.kind {
            FaultKind::Timeout => Outcome::fail(format!("the model does not finish: {}", fault.message)).action(ACTION),
            _ => fault.outcome(),
        }))
    }
}

/// One stream uploads the input. The other waits for that, copies it within the device, and downloads it.
fn build(runtime: &Runtime, input: &Buffer, output: &Buffer) -> ascend::Result<Model> {
    let model = runtime.create_model()?;
    let uploaded = runtime.create_event()?;
    let arrival = runtime.device_buffer(DATA_BYTES)?;
    let departure = runtime.device_buffer(OUTPUT_BYTES)?;
    let download = runtime.create_stream(true)?;
    let upload = runtime.create_stream(true)?;
    model.bind_stream(&download, true)?;
    model.bind_stream(&upload, true)?;

    upload.copy(input, 0, DATA_BYTES, &arrival, 0)?;
    upload.record_event(&uploaded)?;

    download.fill(&departure, 0, OUTPUT_BYTES, FILL)?;
    download.wait_event(&uploaded)?;
    download.reset_event(&uploaded)?;
    download.copy(&arrival, 0, DATA_BYTES, &departure, 0)?;
    download.copy(&departure, 0, OUTPUT_BYTES, output, 0)?;
    model.end_graph(&download, None)?;
    model.load_complete()?;
    Ok(model)
}

fn replay(run: &Run) -> ascend::Result<Outcome> {
    let runtime = Runtime::open(run.device())?;
    let input = runtime.host_buffer(DATA_BYTES)?;
    let output = runtime.host_buffer(OUTPUT_BYTES)?;
    let model = build(&runtime, &input, &output)?;
    let stream = runtime.create_stream(false)?;
    let start = runtime.create_event()?;
    let end = runtime.create_event()?;
    let replays = run.by_level(REPLAYS);
    let mut seconds = 0.0;
    for round in 1..=replays {
        run.progress(f64::from(round - 1) / f64::from(replays), "replaying");
        // New data each time, so that a copy that ran while it was being recorded cannot pass.
        let word =
            |position: u64| (position | u64::from(round) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes();
        let mut expected: Vec<u8> = (0..DATA_BYTES / 8).flat_map(word).collect();
        input.write(0, &expected)?;
        stream.record_event(&start)?;
        model.execute(&stream)?;
        stream.record_event(&end)?;
        stream.synchronize(TIMEOUT_MS)?;
        seconds += end.seconds_since(&start)?;

        expected.resize(OUTPUT_BYTES as usize, FILL);
        let found = output.read(0, OUTPUT_BYTES)?;
        if found != expected {
            let wrong: Vec<_> = (0..expected.len()).filter(|&at| found.get(at) != expected.get(at)).collect();
            health::mark_lasting();
            let reason =
                format!("replay {round} gave wrong bytes: {}, the first at offset {:#x}", wrong.len(), wrong[0]);
            return Ok(Outcome::fail(reason).action(ACTION));
        }
    }
    let outcome = Outcome::pass(format!("{replays} replays through {} gave the right data", runtime.api()));
    Ok(outcome.measured("replay_time", seconds / f64::from(replays), "seconds"))
}

export!(diagnostic: AscendModel);
