//! Checks a plugin's requests about buffers and streams, and carries them out.

use super::api::{Api, Region};
use super::resources::Resources;
use accelmon_protocols::ascend::{AscendRequest, Id, ResourceKind, Result, Signal, Work};
use accelmon_protocols::compute::ErrorKind::Invalid;
use accelmon_protocols::compute::{BufferId, MAX_TRANSFER_BYTES, Opening, Place, Span};
use accelmon_worker::Reply;

/// For each stream that still has work when the session closes.
const CLOSING_TIMEOUT_MS: u32 = 1000;

pub struct RuntimeSession {
    pub(super) api: Api,
    pub(super) resources: Resources,
}

impl RuntimeSession {
    pub fn open(opening: &Opening, host_memory: u64) -> Result<Self> {
        let api = Api::open(opening)?;
        Ok(Self { api, resources: Resources::new(api, api.capabilities(host_memory)?) })
    }

    pub fn api_name(&self) -> &'static str {
        self.api.name()
    }

    pub fn handle(&mut self, request: AscendRequest) -> Reply {
        use AscendRequest::*;
        match request {
            Allocate(place, bytes, reply) => reply.with(self.allocate(place, bytes)),
            Create(kind, reply) => reply.with(self.resources.create(kind)),
            Release(id, reply) => reply.with(self.resources.release(id)),
            Write(buffer, offset, data, reply) => reply.with(self.write(buffer, offset, data)),
            Read(span, reply) => reply.with(self.read(span)),
            Elapsed { start, end, reply } => reply.with(self.seconds_between(start, end)),
            Enqueue(stream, work, reply) => reply.with(self.enqueue(stream, work)),
            Synchronize { stream, timeout_ms, reply } => reply.with(self.synchronize(stream, timeout_ms)),
            Model(model, call, reply) => reply.with(self.call_model(model, call)),
            ModelId(model, reply) => reply.with(self.model_id(model)),
            LastTask(model, reply) => reply.with(self.last_task(model)),
            Tasks(model, reply) => reply.with(self.tasks(model)),
            Close(reply) => reply.with(self.close()),
            Tsd(..) | ProfilerReports(_) => request.refuse("a worker that has the runtime leaves TSD to it"),
        }
    }

    fn write(&mut self, buffer: Id, offset: u64, mut data: Vec<u8>) -> Result<()> {
        let target = self.transfer_region(Span { buffer: BufferId(buffer), offset, length: data.len() as u64 })?;
        self.api.copy(on_heap(&mut data), target, None)
    }

    fn seconds_between(&mut self, start: Id, end: Id) -> Result<f64> {
        let start = self.resources.handle(start, ResourceKind::Event)?;
        let end = self.resources.handle(end, ResourceKind::Event)?;
        self.api.seconds_between(start, end)
    }

    /// The buffer is zeroed, so that a plugin cannot see what the last program left there.
    fn allocate(&mut self, place: Place, bytes: u64) -> Result<Id> {
        let buffer = self.resources.allocate(place, bytes)?;
        let whole = self.resources.region(Span::start_of(BufferId(buffer), bytes))?;
        self.api.fill(whole, 0, None).inspect_err(|_| drop(self.resources.release(buffer)))?;
        Ok(buffer)
    }

    fn transfer_region(&mut self, span: Span) -> Result<Region> {
        Invalid.unless(span.length <= MAX_TRANSFER_BYTES, || {
            format!("at most {MAX_TRANSFER_BYTES} bytes cross at once")
        })?;
        self.resources.region(span)
    }

    fn read(&mut self, span: Span) -> Result<Vec<u8>> {
        let source = self.transfer_region(span)?;
        // The buffer does not start as zeros, so that a copy that does nothing cannot pass for a fresh buffer.
        let mut data = vec![0xa5; span.length as usize];
        self.api.copy(source, on_heap(&mut data), None)?;
        Ok(data)
    }

    fn enqueue(&mut self, stream: Id, work: Work) -> Result<()> {
        let model = self.resources.entry(stream)?.model;
        let on = self
            .resources
            .handle(stream, if model.is_some() { ResourceKind::PersistentStream } else { ResourceKind::Stream });
        let on =
            on.map_err(|_| Invalid.because("a persistent stream takes tasks only while it is bound to a model"))?;
        let used = match work {
            Work::Copy { source, target } => {
                let from = self.resources.region(source)?;
                let to = self.resources.region(target)?;
                Invalid.unless([from.place, to.place].contains(&Place::Device), || {
                    "one end must be on the device".into()
                })?;
                Invalid.unless(!source.overlaps(target), || "the source and the target overlap".into())?;
                self.api.copy(from, to, Some(on))?;
                [source.buffer.0, target.buffer.0]
            }
            Work::Fill(span, byte) => {
                let target = self.resources.region(span)?;
                // The library would fill host memory at once, and record nothing.
                Invalid.unless(target.place == Place::Device, || "a stream fills only device buffers".into())?;
                self.api.fill(target, byte, Some(on))?;
                [span.buffer.0; 2]
            }
            Work::Signal(signal, other) => {
                let kind = match signal {
                    Signal::RecordEvent | Signal::WaitEvent | Signal::ResetEvent => ResourceKind::Event,
                    Signal::RecordNotify | Signal::WaitNotify => ResourceKind::Notify,
                    Signal::SetLabel | Signal::GotoLabel => ResourceKind::Label,
                    Signal::Activate => ResourceKind::PersistentStream,
                };
                self.api.signal(signal, self.resources.handle(other, kind)?, on)?;
                [other; 2]
            }
        };
        self.resources.entry(model.unwrap_or(stream))?.uses.extend(used.into_iter().chain([stream]));
        Ok(())
    }

    fn synchronize(&mut self, stream: Id, timeout_ms: u32) -> Result<()> {
        let timeout = i32::try_from(timeout_ms).ok().filter(|&timeout| timeout > 0);
        let timeout = timeout.ok_or_else(|| Invalid.because(format!("a timeout is from 1 to {} ms", i32::MAX)))?;
        self.api.synchronize(self.resources.handle(stream, ResourceKind::Stream)?, timeout)?;
        self.resources.entry(stream)?.uses.clear();
        self.resources.destroy_released()
    }

    /// If work is still running, nothing is freed under it: the worker's end is what stops it.
    fn close(&mut self) -> Result<()> {
        self.resources
            .busy_streams()
            .into_iter()
            .try_for_each(|stream| self.synchronize(stream, CLOSING_TIMEOUT_MS))?;
        self.resources.release_all()?;
        self.api.close()
    }
}

/// The region may be used only for a copy that is over before `data` is touched again.
fn on_heap(data: &mut [u8]) -> Region {
    Region { place: Place::Host, address: data.as_mut_ptr().expose_provenance(), bytes: data.len() as u64 }
}
