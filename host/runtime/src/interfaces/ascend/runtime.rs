//! A runtime, and the simple things that it makes.

use super::{Answer, Handle};
use crate::bindings::ascend::{HostBuffer, HostEvent, HostLabel, HostNotify, HostRuntime};
use crate::interfaces::device_work::DeviceWorkHost;
use accelmon_protocols::ascend::{AscendRequest, ResourceKind, Start};
use accelmon_protocols::compute::{BufferId, Place, Span};

impl HostRuntime for DeviceWorkHost<'_> {
    async fn open(&mut self, device: u32) -> Answer<Handle> {
        let share = self.access.host_memory_share();
        self.open_ascend(device, |opening| Ok(Start::Runtime { opening, host_memory: share? })).await
    }

    async fn api(&mut self, runtime: Handle) -> wasmtime::Result<String> {
        Ok(self.table.get(&runtime)?.api())
    }

    async fn device_buffer(&mut self, runtime: Handle, bytes: u64) -> Answer<Handle> {
        self.make(runtime, move |reply| AscendRequest::Allocate(Place::Device, bytes, reply)).await
    }

    async fn host_buffer(&mut self, runtime: Handle, bytes: u64) -> Answer<Handle> {
        self.make(runtime, move |reply| AscendRequest::Allocate(Place::Host, bytes, reply)).await
    }

    async fn create_stream(&mut self, runtime: Handle, persistent: bool) -> Answer<Handle> {
        let kind = if persistent { ResourceKind::PersistentStream } else { ResourceKind::Stream };
        self.make(runtime, move |reply| AscendRequest::Create(kind, reply)).await
    }

    async fn create_event(&mut self, runtime: Handle) -> Answer<Handle> {
        self.make(runtime, move |reply| AscendRequest::Create(ResourceKind::Event, reply)).await
    }

    async fn create_notify(&mut self, runtime: Handle) -> Answer<Handle> {
        self.make(runtime, move |reply| AscendRequest::Create(ResourceKind::Notify, reply)).await
    }

    async fn create_label(&mut self, runtime: Handle) -> Answer<Handle> {
        self.make(runtime, move |reply| AscendRequest::Create(ResourceKind::Label, reply)).await
    }

    async fn create_model(&mut self, runtime: Handle) -> Answer<Handle> {
        self.make(runtime, move |reply| AscendRequest::Create(ResourceKind::Model, reply)).await
    }

    released_on_drop!();
}

impl HostBuffer for DeviceWorkHost<'_> {
    async fn write(&mut self, buffer: Handle, offset: u64, data: Vec<u8>) -> Answer<()> {
        self.call_about(&buffer, move |id, reply| AscendRequest::Write(id, offset, data, reply)).await
    }

    async fn read(&mut self, buffer: Handle, offset: u64, length: u64) -> Answer<Vec<u8>> {
        let span = move |id| Span { buffer: BufferId(id), offset, length };
        self.call_about(&buffer, move |id, reply| AscendRequest::Read(span(id), reply)).await
    }

    released_on_drop!();
}

impl HostEvent for DeviceWorkHost<'_> {
    async fn seconds_since(&mut self, event: Handle, start: Handle) -> Answer<f64> {
        match self.id_beside(&event, &start)? {
            Ok(start) => self.call_about(&event, move |end, reply| AscendRequest::Elapsed { start, end, reply }).await,
            Err(fault) => Ok(Err(fault.into())),
        }
    }

    released_on_drop!();
}

impl HostNotify for DeviceWorkHost<'_> {
    released_on_drop!();
}

impl HostLabel for DeviceWorkHost<'_> {
    released_on_drop!();
}
