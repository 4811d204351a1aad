//! One run of a compute shader: its pipeline, its zeroed buffer, and a command buffer that is recording.

use super::device::VulkanGpu;
use super::shader;
use accelmon_protocols::counters::{Dispatch, GROUP_SIZE};
use ash::prelude::VkResult;
use ash::{Device, vk};
use std::cell::RefCell;

const STORAGE: vk::DescriptorType = vk::DescriptorType::STORAGE_BUFFER;
const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;

type Destroy<T> = unsafe fn(&Device, T, Option<&vk::AllocationCallbacks>);

pub struct Work<'a> {
    gpu: &'a VulkanGpu,
    groups: [u32; 3],
    pub commands: vk::CommandBuffer,
    /// These run from the last to the first when the work is dropped.
    destructors: RefCell<Vec<Box<dyn FnOnce() + 'a>>>,
}

impl<'a> Work<'a> {
    pub fn prepare(gpu: &'a VulkanGpu, dispatch: &Dispatch) -> VkResult<Self> {
        let mut work =
            Self { gpu, groups: dispatch.groups, commands: vk::CommandBuffer::null(), destructors: RefCell::default() };
        let device = &gpu.device;
        let buffer = work.buffer(dispatch.buffer_bytes.max(4 * GROUP_SIZE))?;
        let (pipeline, layout, set) =
            work.pipeline(&dispatch.spirv.clone().unwrap_or_else(shader::arithmetic), buffer)?;
        let pool = vk::CommandPoolCreateInfo::default().queue_family_index(gpu.queue_family);
        let zeroed = vk::MemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::TRANSFER_WRITE)
            .dst_access_mask(vk::AccessFlags::SHADER_READ | vk::AccessFlags::SHADER_WRITE);
        let from = vk::PipelineStageFlags::TRANSFER;
        let to = vk::PipelineStageFlags::ALL_COMMANDS;
        // SAFETY: every handle is this device's and lives as long as `work`, and each structure outlives its call.
        unsafe {
            let pool = work.own(device.create_command_pool(&pool, None)?, Device::destroy_command_pool);
            let one = vk::CommandBufferAllocateInfo::default().command_pool(pool).command_buffer_count(1);
            work.commands = device.allocate_command_buffers(&one)?[0];
            device.begin_command_buffer(work.commands, &vk::CommandBufferBeginInfo::default())?;
            device.cmd_fill_buffer(work.commands, buffer, 0, vk::WHOLE_SIZE, 0);
            device.cmd_pipeline_barrier(work.commands, from, to, vk::DependencyFlags::empty(), &[zeroed], &[], &[]);
            device.cmd_bind_pipeline(work.commands, COMPUTE, pipeline);
            device.cmd_bind_descriptor_sets(work.commands, COMPUTE, layout, 0, &[set], &[]);
        }
        Ok(work)
    }

    fn own<T: Copy + 'a>(&self, handle: T, destroy: Destroy<T>) -> T {
        let device = &self.gpu.device;
        // SAFETY: this runs once, after the queue has finished with the handle.
        self.destructors.borrow_mut().push(Box::new(move || unsafe { destroy(device, handle, None) }));
        handle
    }

    fn buffer(&self, bytes: u64) -> VkResult<vk::Buffer> {
        let device = &self.gpu.device;
        let usage = vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::TRANSFER_DST;
        // SAFETY: the memory is of a type and size that the buffer asks for.
        unsafe {
            let buffer = device.create_buffer(&vk::BufferCreateInfo::default().size(bytes).usage(usage), None)?;
            let needs = device.get_buffer_memory_requirements(self.own(buffer, Device::destroy_buffer));
            // Vulkan promises that a buffer can live in one of these.
            let local = (0..).zip(self.gpu.memory.memory_types_as_slice()).find(|(index, kind)| {
                needs.memory_type_bits >> index & 1 != 0
                    && kind.property_flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL)
            });
            let (index, _) = local.ok_or(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY)?;
            let wanted = vk::MemoryAllocateInfo::default().allocation_size(needs.size).memory_type_index(index);
            device.bind_buffer_memory(
                buffer,
                self.own(device.allocate_memory(&wanted, None)?, Device::free_memory),
                0,
            )?;
            Ok(buffer)
        }
    }

    fn pipeline(
        &self,
        spirv: &[u32],
        buffer: vk::Buffer,
    ) -> VkResult<(vk::Pipeline, vk::PipelineLayout, vk::DescriptorSet)> {
        let device = &self.gpu.device;
        let stage = vk::ShaderStageFlags::COMPUTE;
        let bindings =
            [vk::DescriptorSetLayoutBinding::default().descriptor_type(STORAGE).descriptor_count(1).stage_flags(stage)];
        let sizes = [vk::DescriptorPoolSize { ty: STORAGE, descriptor_count: 1 }];
        let whole = [vk::DescriptorBufferInfo { buffer, offset: 0, range: vk::WHOLE_SIZE }];
        // SAFETY: as in `prepare`. A bad shader can crash the driver, which is why this is a worker.
        unsafe {
            let set_layout = device.create_descriptor_set_layout(
                &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings),
                None,
            )?;
            let set_layouts = [self.own(set_layout, Device::destroy_descriptor_set_layout)];
            let pool = device.create_descriptor_pool(
                &vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes),
                None,
            )?;
            let pool = self.own(pool, Device::destroy_descriptor_pool);
            let set = device.allocate_descriptor_sets(
                &vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&set_layouts),
            )?[0];
            device.update_descriptor_sets(
                &[vk::WriteDescriptorSet::default().dst_set(set).descriptor_type(STORAGE).buffer_info(&whole)],
                &[],
            );

            let layout = device
                .create_pipeline_layout(&vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts), None)?;
            let layout = self.own(layout, Device::destroy_pipeline_layout);
            let module = device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(spirv), None)?;
            let module = self.own(module, Device::destroy_shader_module);
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(stage).module(module).name(c"main");
            let wanted = [vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout)];
            let made =
                device.create_compute_pipelines(vk::PipelineCache::null(), &wanted, None).map_err(|(_, code)| code)?;
            Ok((self.own(made[0], Device::destroy_pipeline), layout, set))
        }
    }

    /// Makes a pool whose queries are ready to use.
    pub fn query_pool(&self, wanted: vk::QueryPoolCreateInfo, count: u32) -> VkResult<vk::QueryPool> {
        // SAFETY: the buffer is recording.
        unsafe {
            let pool = self.gpu.device.create_query_pool(&wanted.query_count(count), None)?;
            self.gpu.device.cmd_reset_query_pool(self.commands, pool, 0, count);
            Ok(self.own(pool, Device::destroy_query_pool))
        }
    }

    pub fn record_dispatch(&self) {
        let [x, y, z] = self.groups;
        // SAFETY: the buffer is recording, with the pipeline and its set bound.
        unsafe { self.gpu.device.cmd_dispatch(self.commands, x, y, z) }
    }

    /// The wait has no timeout, since the daemon ends a worker that takes too long.
    pub fn submit_and_wait(&self) -> VkResult<()> {
        let VulkanGpu { device, queue, .. } = self.gpu;
        let commands = [self.commands];
        // SAFETY: the buffer is recording, and only this thread uses the queue.
        unsafe {
            device.end_command_buffer(self.commands)?;
            device.queue_submit(*queue, &[vk::SubmitInfo::default().command_buffers(&commands)], vk::Fence::null())?;
            device.queue_wait_idle(*queue)
        }
    }

    /// For a pool of `N` queries that give one number each.
    pub fn results<const N: usize>(&self, pool: vk::QueryPool) -> VkResult<[u64; N]> {
        let mut results = [0; N];
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        // SAFETY: the queries have been submitted.
        unsafe { self.gpu.device.get_query_pool_results(pool, 0, &mut results, flags) }.map(|()| results)
    }
}

impl Drop for Work<'_> {
    fn drop(&mut self) {
        self.destructors.take().into_iter().rev().for_each(|destroy| destroy());
    }
}
