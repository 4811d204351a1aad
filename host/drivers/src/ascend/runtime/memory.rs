//! The memory half of `compute`: fills and copies on one stream, timed by the device's events.
#![allow(unsafe_code)]

use super::api::{Api, Handle, Region};
use accelmon_protocols::ascend::{self, ResourceKind, Signal};
use accelmon_protocols::compute::{BufferId, Capabilities, ErrorKind, Memory, Opening, Place, Result, Span};
use std::collections::HashMap;
use std::time::Duration;

/// Work that timed out could still write to memory, so the daemon's limit on a call, which ends the worker, is the only one.
const NO_TIMEOUT: i32 = -1;

struct NpuMemory {
    api: Api,
    capabilities: Capabilities,
    stream: Handle,
    events: [Handle; 2],
    buffers: HashMap<BufferId, Region>,
}

pub fn open(opening: Opening) -> Result<Box<dyn Memory>> {
    let api = Api::open(&opening)?;
    let stream = api.create(ResourceKind::Stream)?;
    let events = [api.create(ResourceKind::Event)?, api.create(ResourceKind::Event)?];
    Ok(Box::new(NpuMemory { api, capabilities: api.capabilities(u64::MAX)?, stream, events, buffers: HashMap::new() }))
}

impl NpuMemory {
    fn region(&self, span: Span) -> Region {
        self.buffers[&span.buffer].part(span.offset, span.length)
    }

    fn timed(&self, work: impl FnOnce(Option<Handle>) -> ascend::Result<()>) -> Result<Duration> {
        let Self { api, stream, events: [start, end], .. } = *self;
        api.signal(Signal::RecordEvent, start, stream)?;
        let queued = work(Some(stream)).and_then(|()| api.signal(Signal::RecordEvent, end, stream));
        api.synchronize(stream, NO_TIMEOUT).and(queued)?;
        let seconds = api.seconds_between(start, end)?;
        Duration::try_from_secs_f64(seconds)
            .map_err(|_| ErrorKind::Failed.because(format!("the work took {seconds} s")))
    }
}

impl Memory for NpuMemory {
    fn capabilities(&self) -> Capabilities {
        self.capabilities.clone()
    }

    fn allocate(&mut self, buffer: BufferId, place: Place, bytes: u64) -> Result<()> {
        self.buffers.insert(buffer, self.api.allocate(place, bytes)?);
        Ok(())
    }

    fn release(&mut self, buffer: BufferId) {
        self.buffers.remove(&buffer).map(|whole| self.api.free(whole));
    }

    fn host_bytes(&mut self, buffer: BufferId) -> &mut [u8] {
        let Region { place, address, bytes } = self.buffers[&buffer];
        assert!(place == Place::Host, "the session asks only for host buffers");
        // SAFETY: it is host memory of this size until it is released, and the device has finished with it.
        unsafe { std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(address), bytes as usize) }
    }

    fn fill(&mut self, span: Span, byte: u8) -> Result<Duration> {
        self.timed(|stream| self.api.fill(self.region(span), byte, stream))
    }

    fn copy(&mut self, source: Span, target: Span) -> Result<Duration> {
        self.timed(|stream| self.api.copy(self.region(source), self.region(target), stream))
    }
}
