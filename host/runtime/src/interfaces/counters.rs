//! `accelmon:plugin/counters`. The worker checks each request; this passes them on.

use crate::active::Profiler;
use crate::bindings::compute::ComputeError;
use crate::bindings::counters::{self as wit, Host, HostProfiler};
use crate::interfaces::device_work::DeviceWorkHost;
use crate::policy::Grant;
use accelmon_protocols::counters::*;
use wasmtime::component::Resource;

/// The outer error is a trap, for a handle that is not the guest's.
type Answer<T> = wasmtime::Result<Result<T, ComputeError>>;

impl Host for DeviceWorkHost<'_> {
    async fn open(&mut self, device: u32) -> Answer<Resource<Profiler>> {
        let opened = match self.permitted_device(Grant::Counters, device) {
            Ok(device) => Profiler::open(self.access, device.index, self.run.force).await,
            Err(error) => Err(error),
        };
        Ok(match opened {
            Ok(profiler) => Ok(self.table.push(profiler)?),
            Err(error) => Err(error.into()),
        })
    }
}

impl HostProfiler for DeviceWorkHost<'_> {
    async fn describe(&mut self, profiler: Resource<Profiler>) -> wasmtime::Result<wit::Properties> {
        let found = self.table.get(&profiler)?.properties.clone();
        let blocks = found.blocks.iter().map(|block| wit::BlockProperties {
            block: WIT_BLOCKS[block_number(&block.block)],
            instances: block.instances,
            max_event: block.max_event,
            global_only_counters: block.global_only_counters,
            counters: block.counters,
            spm_counters: block.spm_counters,
        });
        Ok(wit::Properties {
            blocks: blocks.collect(),
            provider: found.provider,
            scope: scope(found.scope),
            no_counters: found.no_counters,
            no_spm: found.no_spm,
            no_thread_trace: found.no_thread_trace,
            no_timing: found.no_timing,
            no_query: found.no_query,
            max_thread_trace_bytes: found.max_thread_trace_bytes,
            shader_engines: found.shader_engines,
        })
    }

    async fn sample(
        &mut self,
        profiler: Resource<Profiler>,
        kind: wit::SampleKind,
        wit::Options { internal_operations, flush_caches, shaders }: wit::Options,
        wit::Dispatch { spirv, groups, buffer_bytes }: wit::Dispatch,
    ) -> Answer<wit::Measured> {
        let options = Options {
            internal_operations,
            flush_caches,
            shader_mask: shaders.map(|stages| stages.as_array()[0] as u8),
        };
        let request = SampleRequest {
            kind: kind.into(),
            options,
            dispatch: Dispatch { spirv, groups: groups.into(), buffer_bytes },
        };
        let sampling = self.table.get(&profiler)?.sample(request);
        Ok(sampling.await.map_err(Into::into).map(|sample| {
            let data = match sample.data {
                Data::Counts(counts) => wit::Data::Counts(counts),
                Data::Trace(bytes) => wit::Data::Trace(bytes),
                Data::Timestamps { begin, end, tick_seconds } => {
                    wit::Data::Timestamps(wit::Timestamps { begin, end, tick_seconds })
                }
                Data::Statistics(statistics) => wit::Data::Statistics(statistics),
            };
            wit::Measured { scope: scope(sample.scope), passes: sample.passes, data }
        }))
    }

    async fn drop(&mut self, profiler: Resource<Profiler>) -> wasmtime::Result<()> {
        self.table.delete(profiler)?;
        Ok(())
    }
}

fn scope(scope: Scope) -> wit::Scope {
    match scope {
        Scope::WholeDevice => wit::Scope::WholeDevice,
        Scope::OwnWork => wit::Scope::OwnWork,
        Scope::Simulated => wit::Scope::Simulated,
    }
}

impl From<wit::SampleKind> for Kind {
    fn from(kind: wit::SampleKind) -> Self {
        let id = |wit::CounterId { block, instance, event }| CounterId {
            block: BLOCKS[block as usize].into(),
            instance,
            event,
        };
        let point = |point| if matches!(point, wit::PipePoint::Top) { PipePoint::Top } else { PipePoint::Bottom };
        match kind {
            wit::SampleKind::Cumulative(counters) => Self::Cumulative(counters.into_iter().map(id).collect()),
            wit::SampleKind::Trace(wit::Trace { spm, thread_trace }) => Self::Trace {
                spm: spm.map(|wit::Spm { counters, interval_cycles, memory_limit }| Spm {
                    counters: counters.into_iter().map(id).collect(),
                    interval_cycles,
                    memory_limit,
                }),
                thread_trace: thread_trace.map(
                    |wit::ThreadTrace { suppress_instruction_tokens, engine_mask, memory_limit }| ThreadTrace {
                        suppress_instruction_tokens,
                        engine_mask,
                        memory_limit,
                    },
                ),
            },
            wit::SampleKind::Timing(wit::Timing { before, after }) => {
                Self::Timing { before: point(before), after: point(after) }
            }
            wit::SampleKind::Query => Self::Query,
        }
    }
}

#[rustfmt::skip]
const WIT_BLOCKS: [wit::Block; BLOCKS.len()] = {
    use wit::Block::*;
    [
        Cpf, Ia, Vgt, Pa, Sc, Spi, Sq, Sx, Ta, Td, Tcp, Tcc, Tca, Db, Cb, Gds, Srbm, Grbm, GrbmSe, Rlc, Dma, Mc, Cpg, Cpc, Wd,
        Tcs, Atc, AtcL2, McVmL2, Ea, Rpb, Rmi, Umcch, Ge, Gl1a, Gl1c, Gl1cg, Gl2a, Gl2c, Cha, Chc, Chcg, Gus, Gcr, Ph,
        UtcL1, GeDist, GeSe, DfMall,
    ]
};

#[cfg(test)]
#[test]
fn blocks_have_the_same_numbers_on_both_sides() {
    for (number, block) in WIT_BLOCKS.into_iter().enumerate() {
        assert_eq!(
            (block as usize, format!("{block:?}").to_lowercase()),
            (number, format!("block::{}", BLOCKS[number].replace('-', "")))
        );
    }
}
