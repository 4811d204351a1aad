//! Counters through Vulkan: timing and statistics on any driver, and the rest where it has `VK_AMD_gpa_interface`.
//!
//! This runs only in a worker, whose end frees the instance and the device.
#![allow(unsafe_code)]

mod device;
mod dispatch;
mod gpa;
mod shader;

use accelmon_protocols::compute::ErrorKind::{Failed, OutOfMemory};
use accelmon_protocols::compute::{Error, Result};
use accelmon_protocols::counters::{
    self, Backend, CountersService, Data, Kind, PipePoint, Properties, STATISTICS, SampleRequest,
};
use accelmon_worker::Role;
use ash::vk;
use device::VulkanGpu;
use dispatch::Work;

pub const ROLE: Role<CountersService> = Role::new("vulkan", |opening| counters::start(VulkanGpu::open(&opening)?));

fn failed(code: vk::Result) -> Error {
    let is_memory = [vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, vk::Result::ERROR_OUT_OF_HOST_MEMORY].contains(&code);
    if is_memory { OutOfMemory } else { Failed }.because(format!("Vulkan answered {code:?}"))
}

impl Backend for VulkanGpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn pass(&mut self, request: &SampleRequest) -> Result<Data> {
        let work = Work::prepare(self, &request.dispatch).map_err(failed)?;
        match (&request.kind, &self.gpa) {
            (&Kind::Timing { before, after }, _) => self.time(&work, [before, after]).map_err(failed),
            (Kind::Query, _) => self.count_invocations(&work).map_err(failed),
            (_, Some(gpa)) => gpa.sample(self, &work, request),
            (_, None) => Err(Failed.because("the driver has no counters")),
        }
    }
}

impl VulkanGpu {
    fn time(&self, work: &Work, points: [PipePoint; 2]) -> ash::prelude::VkResult<Data> {
        let pool = work.query_pool(vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP), 2)?;
        let stamp = |query: u32| {
            let stage = match points[query as usize] {
                PipePoint::Top => vk::PipelineStageFlags::TOP_OF_PIPE,
                PipePoint::Bottom => vk::PipelineStageFlags::BOTTOM_OF_PIPE,
            };
            // SAFETY: the buffer is recording, and the pool has two fresh timestamps.
            unsafe { self.device.cmd_write_timestamp(work.commands, stage, pool, query) }
        };
        stamp(0);
        work.record_dispatch();
        stamp(1);
        work.submit_and_wait()?;
        let [begin, end] = work.results::<2>(pool)?;
        // The clock may be narrower than 64 bits, and may have wrapped between the two.
        let mask = u64::MAX >> (64 - self.timestamp_bits);
        let end = (begin & mask).saturating_add(end.wrapping_sub(begin) & mask);
        Ok(Data::Timestamps { begin: begin & mask, end, tick_seconds: self.tick_seconds })
    }

    /// The other statistics are of graphics, which a dispatch does not have and a compute queue may not ask for.
    fn count_invocations(&self, work: &Work) -> ash::prelude::VkResult<Data> {
        let wanted = vk::QueryPoolCreateInfo::default()
            .query_type(vk::QueryType::PIPELINE_STATISTICS)
            .pipeline_statistics(vk::QueryPipelineStatisticFlags::COMPUTE_SHADER_INVOCATIONS);
        let pool = work.query_pool(wanted, 1)?;
        // SAFETY: the buffer is recording, the pool has one fresh query, and the feature is enabled.
        unsafe {
            self.device.cmd_begin_query(work.commands, pool, 0, vk::QueryControlFlags::empty());
            work.record_dispatch();
            self.device.cmd_end_query(work.commands, pool, 0);
        }
        work.submit_and_wait()?;
        let mut statistics = vec![0; STATISTICS.len() - 1];
        statistics.extend(work.results::<1>(pool)?);
        Ok(Data::Statistics(statistics))
    }
}
