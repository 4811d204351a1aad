//! A runtime, and the simple things that it makes.

use super::{Answer, Handle};
use crate::bindings::ascend::{HostBuffer, HostEvent, HostLabel, HostNotify, HostRuntime};
use crate::interfaces::device_work::DeviceWorkHost;
use accelmon_protocols::ascend::{Reply, Request, Start, Thing};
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
        self.make(runtime, Request::Allocate(Place::Device, bytes)).await
    }

    async fn host_buffer(&mut self, runtime: Handle, bytes: u64) -> Answer<Handle> {
        self.make(runtime, Request::Allocate(Place::Host, bytes)).await
    }

    async fn create_stream(&mut self, runtime: Handle, persistent: bool) -> Answer<Handle> {
        self.make(runtime, Request::Create(if persistent { Thing::PersistentStream } else { Thing::Stream })).await
    }

    async fn create_event(&mut self, runtime: Handle) -> Answer<Handle> {
        self.make(runtime, Request::Create(Thing::Event)).await
    }

    async fn create_notify(&mut self, runtime: Handle) -> Answer<Handle> {
        self.make(runtime, Request::Create(Thing::Notify)).await
    }

    async fn create_label(&mut self, runtime: Handle) -> Answer<Handle> {
        self.make(runtime, Request::Create(Thing::Label)).await
    }

    async fn create_model(&mut self, runtime: Handle) -> Answer<Handle> {
        self.make(runtime, Request::Create(Thing::Model)).await
    }

    released_on_drop!();
}

impl HostBuffer for DeviceWorkHost<'_> {
    async fn write(&mut self, buffer: Handle, offset: u64, data: Vec<u8>) -> Answer<()> {
        ask!(self, buffer, Ok(Request::Write(self.id_of(&buffer)?, offset, data)))
    }

    async fn read(&mut self, buffer: Handle, offset: u64, length: u64) -> Answer<Vec<u8>> {
        let span = Span { buffer: BufferId(self.id_of(&buffer)?), offset, length };
        ask!(self, buffer, Ok(Request::Read(span)), Reply::Bytes(bytes) => bytes)
    }

    released_on_drop!();
}

impl HostEvent for DeviceWorkHost<'_> {
    async fn seconds_since(&mut self, event: Handle, start: Handle) -> Answer<f64> {
        let start = self.id_beside(&event, &start)?;
        let end = self.id_of(&event)?;
        ask!(self, event, start.map(|start| Request::Elapsed { start, end }), Reply::Seconds(seconds) => seconds)
    }

    released_on_drop!();
}

impl HostNotify for DeviceWorkHost<'_> {
    released_on_drop!();
}

impl HostLabel for DeviceWorkHost<'_> {
    released_on_drop!();
}
