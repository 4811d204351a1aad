//! Holds a request to the device's limits and ours, and fits its counters into passes.

use super::messages::*;
use crate::compute::ErrorKind::{Invalid, Unsupported};
use crate::compute::Result;
use std::collections::{HashMap, HashSet};

const MAX_COUNTERS: usize = 4096;
const MAX_PASSES: usize = 256;
const MAX_SPIRV_WORDS: usize = 1 << 18;
const SPIRV_MAGIC: u32 = 0x0723_0203;
/// What Vulkan promises on every device.
const MAX_GROUPS: u32 = 65_535;
const MAX_BUFFER_BYTES: u64 = 1 << 27;
const MAX_SPM_BYTES: u64 = 1 << 27;

fn supported(lack: &Option<String>) -> Result<()> {
    lack.as_ref().map_or(Ok(()), |why| Err(Unsupported.because(why)))
}

pub fn check(properties: &Properties, SampleRequest { kind, options, dispatch }: &SampleRequest) -> Result<()> {
    match kind {
        Kind::Cumulative(_) => supported(&properties.no_counters)?,
        Kind::Trace { spm, thread_trace } => check_trace(properties, spm, thread_trace)?,
        Kind::Timing { .. } => supported(&properties.no_timing)?,
        Kind::Query => supported(&properties.no_query)?,
    }
    Invalid.unless(options.shader_mask.is_none_or(|mask| (1..=ALL_SHADERS).contains(&mask)), || {
        "the shader mask names no stage".into()
    })?;
    let Dispatch { spirv, groups, buffer_bytes } = dispatch;
    Invalid.unless(groups.iter().all(|count| (1..=MAX_GROUPS).contains(count)), || {
        format!("groups are from 1 to {MAX_GROUPS} each way")
    })?;
    let fits = *buffer_bytes <= MAX_BUFFER_BYTES && buffer_bytes.is_multiple_of(4);
    Invalid.unless(fits, || format!("the buffer is a multiple of 4 bytes, up to {MAX_BUFFER_BYTES}"))?;
    if let Some(words) = spirv {
        Invalid.unless(words.len() > 5 && words[0] == SPIRV_MAGIC, || "the shader is not SPIR-V".into())?;
        Invalid.unless(words.len() <= MAX_SPIRV_WORDS, || format!("a shader has up to {MAX_SPIRV_WORDS} words"))?;
    }
    Ok(())
}

fn check_trace(properties: &Properties, spm: &Option<Spm>, thread_trace: &Option<ThreadTrace>) -> Result<()> {
    Invalid.unless(spm.is_some() || thread_trace.is_some(), || {
        "a trace needs streaming counters, a thread trace, or both".into()
    })?;
    if let Some(Spm { interval_cycles, memory_limit, .. }) = spm {
        supported(&properties.no_spm)?;
        Invalid.unless(*interval_cycles > 0, || "the streaming interval is 0".into())?;
        Invalid.unless((1..=MAX_SPM_BYTES).contains(memory_limit), || {
            format!("streaming takes from 1 to {MAX_SPM_BYTES} bytes")
        })?;
    }
    if let Some(ThreadTrace { engine_mask, memory_limit, .. }) = thread_trace {
        supported(&properties.no_thread_trace)?;
        let Properties { shader_engines, max_thread_trace_bytes: most, .. } = properties;
        let beyond = engine_mask.checked_shr(*shader_engines).unwrap_or(0);
        Invalid.unless(beyond == 0, || {
            format!("the engine mask is {engine_mask:#x}, and there are {shader_engines} shader engines")
        })?;
        Invalid.unless(memory_limit <= most, || format!("a thread trace takes up to {most} bytes for each engine"))?;
    }
    Ok(())
}

fn block_of<'a>(properties: &'a Properties, id: &CounterId) -> Result<&'a BlockProperties> {
    let name = &id.block;
    Invalid.unless(BLOCKS.contains(&name.as_str()), || format!("there is no block named {name:?}"))?;
    let block = properties.blocks.iter().find(|block| block.block == *name);
    block.ok_or_else(|| Unsupported.because(format!("this device has no {name} block")))
}

/// The counters that `id` stands for.
pub fn instances(properties: &Properties, id: &CounterId) -> Result<impl Iterator<Item = CounterId> + use<>> {
    let BlockProperties { block, instances, max_event, .. } = block_of(properties, id)?;
    Invalid.unless(id.event <= *max_event, || {
        format!("{block} has events up to {max_event}, and no event {}", id.event)
    })?;
    let (first, last) = id.instance.map_or((0, instances.saturating_sub(1)), |instance| (instance, instance));
    Invalid.unless(last < *instances, || format!("{block} has {instances} instances, and no instance {last}"))?;
    let id = id.clone();
    Ok((first..=last).map(move |instance| CounterId { instance: Some(instance), ..id.clone() }))
}

/// Splits the counters into as few passes as possible. A counter that is asked for twice is counted once.
pub fn into_passes(properties: &Properties, wanted: &[CounterId], streaming: bool) -> Result<Vec<Vec<CounterId>>> {
    Invalid.unless((1..=MAX_COUNTERS).contains(&wanted.len()), || {
        format!("a sample has from 1 to {MAX_COUNTERS} counters")
    })?;
    let mut passes = Vec::<Vec<CounterId>>::new();
    let mut seen = HashSet::new();
    let mut used = HashMap::new();
    for id in wanted {
        let block = block_of(properties, id)?;
        let name = &block.block;
        let slots = if streaming { block.spm_counters } else { block.counters } as usize;
        for counter in instances(properties, id)?.filter(|counter| seen.insert(counter.clone())) {
            let taken = used.entry((name, counter.instance)).or_insert(0);
            Invalid.unless(slots > 0 && (!streaming || *taken < slots), || {
                format!("{name} has {slots} such counters in each instance")
            })?;
            let pass = *taken / slots;
            Invalid
                .unless(pass < MAX_PASSES, || format!("the counters of {name} need more than {MAX_PASSES} passes"))?;
            passes.resize_with(passes.len().max(pass + 1), Vec::new);
            passes[pass].push(counter);
            *taken += 1;
        }
    }
    Ok(passes)
}
