//! An open OpenCL device, and the memory half of computing on it.

use super::kernels::Patterns;
use super::{cannot, finish};
use accelmon_protocols::compute::{BufferId, Capabilities, Kernels, Memory, Place, Result, Span};
use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::Device;
use opencl3::kernel::Kernel;
use opencl3::memory::{Buffer, CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, ClMem};
use opencl3::types::{CL_BLOCKING, cl_mem};
use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::ptr::{null_mut, slice_from_raw_parts_mut};
use std::time::Duration;

pub struct OpenCl {
    buffers: HashMap<BufferId, AllocatedBuffer>,
    pub(super) kernels: Vec<Kernel>,
    /// The pattern kernels are built at first use, since that takes longer than some whole tests.
    pub(super) patterns: Option<Patterns>,
    pub(super) queue: CommandQueue,
    pub(super) context: Context,
    capabilities: Capabilities,
}

struct AllocatedBuffer {
    buffer: Buffer<u8>,
    /// A host buffer stays mapped. Copies name this memory, which runtimes know to be pinned.
    mapping: Option<*mut [u8]>,
}

impl OpenCl {
    pub fn open(device: Device) -> Result<Self> {
        let open = || {
            let context = Context::from_device(&device)?;
            // The deprecated call is used, since its replacement needs OpenCL 2.0.
            #[allow(deprecated)]
            let queue = CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE)?;
            let capabilities = Capabilities {
                runtime: format!("{} on {}", device.version()?.trim(), device.name()?.trim()),
                no_kernels: None,
                device_memory: device.global_mem_size()?,
                host_memory: u64::MAX,
                integrated: device.host_unified_memory().unwrap_or_default(),
                largest_buffer: device.max_mem_alloc_size()?,
            };
            Ok(Self { buffers: HashMap::new(), kernels: Vec::new(), patterns: None, queue, context, capabilities })
        };
        open().map_err(cannot("open the device"))
    }

    pub(super) fn handle(&self, buffer: BufferId) -> cl_mem {
        self.buffers[&buffer].buffer.get()
    }

    /// A second name for a buffer, since a copy may have one buffer at both ends.
    fn alias(&self, buffer: BufferId) -> ManuallyDrop<Buffer<u8>> {
        ManuallyDrop::new(Buffer::new(self.handle(buffer)))
    }
}

impl Memory for OpenCl {
    fn capabilities(&self) -> Capabilities {
        self.capabilities.clone()
    }

    fn allocate(&mut self, id: BufferId, place: Place, bytes: u64) -> Result<()> {
        let size = bytes as usize;
        let flags = if place == Place::Host { CL_MEM_ALLOC_HOST_PTR } else { 0 };
        // SAFETY: no host pointer is passed.
        let buffer = unsafe { Buffer::create(&self.context, CL_MEM_READ_WRITE | flags, size, null_mut()) };
        let mut held = AllocatedBuffer { buffer: buffer.map_err(cannot("allocate a buffer"))?, mapping: None };
        if place == Place::Host {
            let mut start = null_mut();
            let access = CL_MAP_READ | CL_MAP_WRITE;
            // SAFETY: the call blocks, and maps the buffer's own extent.
            unsafe { self.queue.enqueue_map_buffer(&held.buffer, CL_BLOCKING, access, 0, size, &mut start, &[]) }
                .map_err(cannot("pin host memory"))?;
            held.mapping = Some(slice_from_raw_parts_mut(start.cast(), size));
        }
        self.buffers.insert(id, held);
        Ok(())
    }

    fn release(&mut self, id: BufferId) {
        if let Some(AllocatedBuffer { buffer, mapping: Some(mapping) }) = self.buffers.remove(&id) {
            // SAFETY: this is the buffer's one mapping, and it has just left the table through which it is reached.
            finish(unsafe { self.queue.enqueue_unmap_mem_object(buffer.get(), mapping.cast(), &[]) }, "unmap").ok();
        }
    }

    fn host_bytes(&mut self, id: BufferId) -> &mut [u8] {
        let mapping = self.buffers[&id].mapping.expect("the session passes a host buffer");
        // SAFETY: it is mapped until its release, which needs `self`, and no command outlasts the call that made it.
        unsafe { &mut *mapping }
    }

    fn fill(&mut self, span: Span, byte: u8) -> Result<Duration> {
        let mut buffer = self.alias(span.buffer);
        let range = span.range();
        // SAFETY: the session has checked the span, and the runtime copies the pattern.
        finish(
            unsafe { self.queue.enqueue_fill_buffer(&mut buffer, &[byte; 4], range.start, range.len(), &[]) },
            "fill",
        )
    }

    fn copy(&mut self, source: Span, target: Span) -> Result<Duration> {
        let from = self.alias(source.buffer);
        let mut to = self.alias(target.buffer);
        let queue = &self.queue;
        let read = source.range();
        let written = target.range();
        // SAFETY: the session has checked both spans, the mappings live as long as `self`, and calls that use them block.
        let command = unsafe {
            match (self.buffers[&source.buffer].mapping, self.buffers[&target.buffer].mapping) {
                (Some(host), _) => {
                    queue.enqueue_write_buffer(&mut to, CL_BLOCKING, written.start, &(&*host)[read], &[])
                }
                (_, Some(host)) => {
                    queue.enqueue_read_buffer(&from, CL_BLOCKING, read.start, &mut (&mut *host)[written], &[])
                }
                _ => queue.enqueue_copy_buffer(&from, &mut to, read.start, written.start, read.len(), &[]),
            }
        };
        finish(command, "copy")
    }

    fn kernels(&mut self) -> Option<&mut dyn Kernels> {
        Some(self)
    }
}
