//! Asks for what the command line cannot: traces, and a shader of its own.

use accelmon_sdk::Result;
use accelmon_sdk::counters::*;

pub fn trace(device: u32) -> Result<String> {
    let profiler = open(device)?;
    let options = Options { internal_operations: true, flush_caches: false, shaders: Some(ShaderStages::CS) };
    let take = |events: &[u32], engine_mask, memory_limit, spirv| {
        let counters = events.iter().map(|&event| CounterId { block: Block::Tcc, instance: None, event }).collect();
        let spm = Some(Spm { counters, interval_cycles: 4096, memory_limit: 65536 });
        let thread_trace = Some(ThreadTrace { suppress_instruction_tokens: true, engine_mask, memory_limit });
        let dispatch = Dispatch { spirv, groups: (2, 1, 1), buffer_bytes: 1024 };
        match profiler.sample(&SampleKind::Trace(Trace { spm, thread_trace }), options, &dispatch) {
            Ok(Measured { data: Data::Trace(bytes), .. }) => String::from_utf8_lossy(&bytes).into_owned(),
            Ok(other) => format!("{other:?}"),
            Err(error) => error.message,
        }
    };
    let answers = [
        take(&[1], 3, 8192, Some(empty_shader())),
        take(&[1, 2], 0, 0, None),
        take(&[1], 1, 0, None),
        take(&[1], 4, 0, None),
        take(&[1], 0, 1 << 21, None),
        take(&[1], 0, 0, Some(vec![1; 9])),
    ];
    Ok(answers.join(" | "))
}

#[rustfmt::skip]
fn empty_shader() -> Vec<u32> {
    vec![
        0x0723_0203, 0x1_0000, 0, 5, 0, 0x2_0011, 1, 0x3_000e, 0, 1, 0x5_000f, 5, 1, u32::from_le_bytes(*b"main"), 0,
        0x6_0010, 1, 17, 1, 1, 1, 0x2_0013, 2, 0x3_0021, 3, 2, 0x5_0036, 2, 1, 0, 3, 0x2_00f8, 4, 0x1_00fd, 0x1_0038,
    ]
}
