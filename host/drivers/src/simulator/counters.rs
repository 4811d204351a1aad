//! Counters of a simulated device. They follow from the size of the dispatch; its shader is not run.

use super::SimulatedFault;
use accelmon_protocols::compute::{Opening, Result};
use accelmon_protocols::counters::*;
use accelmon_worker::Role;

/// The route's options are the device's faults.
pub const ROLE: Role<CountersService> = Role::new("simulated-counters", |opening| start(open(&opening)?));

/// Name, instances, highest event, counters, and those that stream.
const SIMULATED_BLOCKS: [(&str, u32, u32, u32, u32); 4] =
    [("sq", 4, 298, 8, 4), ("tcp", 16, 84, 4, 2), ("tcc", 16, 255, 4, 2), ("grbm", 1, 37, 2, 0)];
const TICKS_PER_GROUP: u64 = 20;

struct SimulatedCounters {
    properties: Properties,
    is_frozen: bool,
    ticks: u64,
}

fn open(opening: &Opening) -> Result<SimulatedCounters> {
    let block = |(name, instances, max_event, counters, spm_counters): (&str, _, _, u32, u32)| {
        let block = name.into();
        let global_only_counters = counters - spm_counters;
        BlockProperties { block, instances, max_event, global_only_counters, counters, spm_counters }
    };
    let no_traces = Some("a simulated device has no traces".to_owned());
    let properties = Properties {
        provider: "the simulator".into(),
        scope: Scope::Simulated,
        no_counters: None,
        no_spm: no_traces.clone(),
        no_thread_trace: no_traces,
        no_timing: None,
        no_query: None,
        max_thread_trace_bytes: 0,
        shader_engines: 4,
        blocks: SIMULATED_BLOCKS.map(block).into(),
    };
    let faults: Vec<SimulatedFault> = opening.options()?;
    Ok(SimulatedCounters { properties, is_frozen: faults.contains(&SimulatedFault::FrozenCounters), ticks: 0 })
}

impl Backend for SimulatedCounters {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn pass(&mut self, SampleRequest { kind, dispatch, .. }: &SampleRequest) -> Result<Data> {
        let groups = if self.is_frozen { 0 } else { dispatch.groups.map(u64::from).iter().product() };
        let begin = self.ticks;
        self.ticks = begin.saturating_add(groups * TICKS_PER_GROUP);
        let count = |id: &CounterId| groups * u64::from(id.event + 1 + id.instance.unwrap_or_default());
        Ok(match kind {
            Kind::Cumulative(counters) => Data::Counts(counters.iter().map(count).collect()),
            Kind::Timing { .. } => Data::Timestamps { begin, end: self.ticks, tick_seconds: 1e-8 },
            _ => Data::Statistics([&[0; STATISTICS.len() - 1][..], &[groups * GROUP_SIZE]].concat()),
        })
    }
}
