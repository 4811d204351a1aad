//! `VK_AMD_gpa_interface`, which released versions of ash do not have.

use super::device::VulkanGpu;
use super::dispatch::Work;
use super::failed;
use accelmon_protocols::compute::ErrorKind::{Failed, Unsupported};
use accelmon_protocols::compute::Result;
use accelmon_protocols::counters::{
    BLOCKS, BlockProperties, CounterId, Data, Kind, Properties, SampleRequest, block_number,
};
use ash::{Device, Instance, vk};
use std::ffi::CStr;
use std::mem::{offset_of, transmute_copy};
use std::ptr::null_mut;

pub const NAME: &CStr = c"VK_AMD_gpa_interface";
const MAX_RESULT_BYTES: usize = 240 << 20;

/// `sType` and `pNext`. Nothing follows any of these in a chain.
#[repr(C)]
#[derive(Default)]
struct Head(i32, usize);

impl Head {
    fn numbered(offset: i32) -> Self {
        Self(1_000_133_000 + offset, 0)
    }
}

#[repr(C)]
#[derive(Default)]
pub struct Features {
    head: Head,
    counters: vk::Bool32,
    streaming: vk::Bool32,
    thread_traces: vk::Bool32,
    clock_modes: vk::Bool32,
}

#[repr(C)]
#[derive(Default)]
struct DeviceProperties {
    head: Head,
    flags: u32,
    max_thread_trace_bytes: u64,
    shader_engines: u32,
    block_count: u32,
    blocks: *mut Block,
}

#[repr(C)]
#[derive(Clone, Default)]
struct Block {
    number: u32,
    flags: u32,
    instances: u32,
    max_event: u32,
    global_only_counters: u32,
    /// The driver's count includes the global-only counters.
    shared_counters: u32,
    streaming_counters: u32,
}

#[repr(C)]
#[derive(Default)]
struct SampleInfo {
    head: Head,
    is_trace: u32,
    internal_operations: vk::Bool32,
    flush_caches: vk::Bool32,
    has_shader_mask: vk::Bool32,
    shader_mask: u32,
    counter_count: u32,
    /// Block, instance and event.
    counters: *const [u32; 3],
    streaming_interval: u32,
    streaming_limit: u64,
    thread_trace: vk::Bool32,
    /// Drivers follow this name, though the specification's text says the reverse.
    suppress_instruction_tokens: vk::Bool32,
    thread_trace_limit: u64,
    timing_stages: [u32; 2],
}

#[repr(C)]
struct SessionInfo(Head, GpaSessionHandle);

const _: () = assert!(size_of::<Features>() == 32 && size_of::<DeviceProperties>() == 48 && size_of::<Block>() == 28);
const _: () =
    assert!(size_of::<SessionInfo>() == 24 && size_of::<SampleInfo>() == 88 && offset_of!(SampleInfo, counters) == 40);

type GpaSessionHandle = u64;

pub struct Gpa {
    create: unsafe extern "system" fn(vk::Device, &SessionInfo, usize, &mut GpaSessionHandle) -> vk::Result,
    destroy: unsafe extern "system" fn(vk::Device, GpaSessionHandle, usize),
    begin_session: unsafe extern "system" fn(vk::CommandBuffer, GpaSessionHandle) -> vk::Result,
    end_session: unsafe extern "system" fn(vk::CommandBuffer, GpaSessionHandle) -> vk::Result,
    begin_sample: unsafe extern "system" fn(vk::CommandBuffer, GpaSessionHandle, &SampleInfo, &mut u32) -> vk::Result,
    end_sample: unsafe extern "system" fn(vk::CommandBuffer, GpaSessionHandle, u32),
    status: unsafe extern "system" fn(vk::Device, GpaSessionHandle) -> vk::Result,
    results: unsafe extern "system" fn(vk::Device, GpaSessionHandle, u32, &mut usize, *mut u8) -> vk::Result,
}

/// Adds what the extension offers to `properties`, and gives the features to enable.
pub fn describe(instance: &Instance, physical: vk::PhysicalDevice, properties: &mut Properties) -> Features {
    let mut features = Features { head: Head::numbered(0), ..Features::default() };
    let mut found = DeviceProperties { head: Head::numbered(1), ..DeviceProperties::default() };
    // SAFETY: the device has the extension, and `blocks` is null or has room for `block_count`.
    let ask = |found: &mut DeviceProperties| unsafe {
        let mut chain = vk::PhysicalDeviceProperties2 { p_next: (&raw mut *found).cast(), ..Default::default() };
        instance.get_physical_device_properties2(physical, &mut chain);
    };
    ask(&mut found);
    let mut blocks = vec![Block::default(); found.block_count as usize];
    found.blocks = blocks.as_mut_ptr();
    ask(&mut found);
    let mut chain = vk::PhysicalDeviceFeatures2 { p_next: (&raw mut features).cast(), ..Default::default() };
    // SAFETY: the device has the extension.
    unsafe { instance.get_physical_device_features2(physical, &mut chain) };

    let lacks = |feature, what| (feature == vk::FALSE).then(|| format!("its Vulkan driver offers no {what}"));
    properties.no_counters = lacks(features.counters, "counters");
    properties.no_spm = lacks(features.streaming, "streaming counters");
    properties.no_thread_trace = lacks(features.thread_traces, "thread traces");
    properties.max_thread_trace_bytes = found.max_thread_trace_bytes;
    properties.shader_engines = found.shader_engines;
    let known = blocks.iter().take(found.block_count as usize).filter_map(|block| {
        let &Block { instances, max_event, global_only_counters, shared_counters, streaming_counters, .. } = block;
        let block = BLOCKS.get(block.number as usize)?.to_string();
        Some(BlockProperties {
            block,
            instances,
            max_event,
            global_only_counters,
            counters: shared_counters,
            spm_counters: streaming_counters,
        })
    });
    properties.blocks = known.collect();
    Features { clock_modes: vk::FALSE, ..features }
}

impl Gpa {
    pub fn load(instance: &Instance, device: &Device) -> Result<Self> {
        fn find<F>((instance, device): (&Instance, &Device), name: &CStr) -> Result<F> {
            // SAFETY: each use below gives the type that vulkan_core.h has for that name.
            let found = unsafe {
                instance.get_device_proc_addr(device.handle(), name.as_ptr()).map(|found| transmute_copy(&found))
            };
            found.ok_or_else(|| Failed.because(format!("the Vulkan driver lacks {name:?}")))
        }
        let from = (instance, device);
        Ok(Self {
            create: find(from, c"vkCreateGpaSessionAMD")?,
            destroy: find(from, c"vkDestroyGpaSessionAMD")?,
            begin_session: find(from, c"vkCmdBeginGpaSessionAMD")?,
            end_session: find(from, c"vkCmdEndGpaSessionAMD")?,
            begin_sample: find(from, c"vkCmdBeginGpaSampleAMD")?,
            end_sample: find(from, c"vkCmdEndGpaSampleAMD")?,
            status: find(from, c"vkGetGpaSessionStatusAMD")?,
            results: find(from, c"vkGetGpaSessionResultsAMD")?,
        })
    }

    pub fn sample(&self, gpu: &VulkanGpu, work: &Work, request: &SampleRequest) -> Result<Data> {
        let (mut info, counters) = sample_info(request, gpu.properties.shader_engines)?;
        info.counter_count = counters.len() as u32;
        info.counters = counters.as_ptr();
        let device = gpu.device.handle();
        let mut session = 0;
        // SAFETY: the session is destroyed once, after the queue has finished with it.
        let bytes = unsafe {
            (self.create)(device, &SessionInfo(Head::numbered(3), 0), 0, &mut session).result().map_err(failed)?;
            let bytes = self.run(device, session, work, &info);
            (self.destroy)(device, session, 0);
            bytes.map_err(failed)?
        };
        Ok(match request.kind {
            Kind::Cumulative(_) => {
                Data::Counts(bytes.as_chunks().0.iter().map(|&count| u64::from_ne_bytes(count)).collect())
            }
            _ => Data::Trace(bytes),
        })
    }

    fn run(
        &self,
        device: vk::Device,
        session: GpaSessionHandle,
        work: &Work,
        info: &SampleInfo,
    ) -> ash::prelude::VkResult<Vec<u8>> {
        let mut sample = 0;
        let mut size = 0;
        // SAFETY: the session is fresh, the buffer is recording, and `bytes` has the size that the driver named.
        unsafe {
            (self.begin_session)(work.commands, session).result()?;
            (self.begin_sample)(work.commands, session, info, &mut sample).result()?;
            work.record_dispatch();
            (self.end_sample)(work.commands, session, sample);
            (self.end_session)(work.commands, session).result()?;
            work.submit_and_wait()?;
            while (self.status)(device, session) == vk::Result::NOT_READY {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            (self.results)(device, session, sample, &mut size, null_mut()).result()?;
            let mut bytes =
                vec![
                    0;
                    Some(size).filter(|&size| size <= MAX_RESULT_BYTES).ok_or(vk::Result::ERROR_OUT_OF_HOST_MEMORY)?
                ];
            (self.results)(device, session, sample, &mut size, bytes.as_mut_ptr()).result()?;
            bytes.truncate(size);
            Ok(bytes)
        }
    }
}

fn sample_info(
    SampleRequest { kind, options, .. }: &SampleRequest,
    engines: u32,
) -> Result<(SampleInfo, Vec<[u32; 3]>)> {
    let mut info = SampleInfo {
        head: Head::numbered(2),
        internal_operations: options.internal_operations.into(),
        flush_caches: options.flush_caches.into(),
        has_shader_mask: options.shader_mask.is_some().into(),
        shader_mask: options.shader_mask.unwrap_or_default().into(),
        ..SampleInfo::default()
    };
    let mut counters: &[CounterId] = if let Kind::Cumulative(counters) = kind { counters } else { &[] };
    if let Kind::Trace { spm, thread_trace } = kind {
        info.is_trace = 1;
        if let Some(spm) = spm {
            counters = &spm.counters;
            info.streaming_interval = spm.interval_cycles;
            info.streaming_limit = spm.memory_limit;
        }
        if let Some(trace) = thread_trace {
            Unsupported.unless([0, engines].contains(&trace.engine_mask.count_ones()), || {
                "Vulkan traces every shader engine, so leave the mask at 0".into()
            })?;
            info.thread_trace = vk::TRUE;
            info.thread_trace_limit = trace.memory_limit;
            info.suppress_instruction_tokens = trace.suppress_instruction_tokens.into();
        }
    }
    let numbers = counters.iter().map(|id| [block_number(&id.block) as u32, id.instance.unwrap_or_default(), id.event]);
    Ok((info, numbers.collect()))
}
