//! The tasks that a stream takes.

use super::{Answer, Handle};
use crate::bindings::ascend::HostTaskStream;
use crate::interfaces::device_work::DeviceWorkHost;
use accelmon_protocols::ascend::{AscendRequest, Result, Signal, Work};
use accelmon_protocols::compute::{BufferId, Span};

macro_rules! signals {
    ($($function:ident $signal:ident),+) => {$(
        async fn $function(&mut self, stream: Handle, other: Handle) -> Answer<()> {
            let work = self.id_beside(&stream, &other)?.map(|other| Work::Signal(Signal::$signal, other));
            self.enqueue(stream, work).await
        }
    )+};
}

impl HostTaskStream for DeviceWorkHost<'_> {
    async fn copy(
        &mut self,
        stream: Handle,
        source: Handle,
        from: u64,
        length: u64,
        target: Handle,
        to: u64,
    ) -> Answer<()> {
        let source = self.span(&stream, &source, from, length)?;
        let target = self.span(&stream, &target, to, length)?;
        self.enqueue(stream, source.and_then(|source| Ok(Work::Copy { source, target: target? }))).await
    }

    async fn fill(&mut self, stream: Handle, target: Handle, offset: u64, length: u64, byte: u8) -> Answer<()> {
        let work = self.span(&stream, &target, offset, length)?.map(|target| Work::Fill(target, byte));
        self.enqueue(stream, work).await
    }

    signals! {
        record_event RecordEvent, wait_event WaitEvent, reset_event ResetEvent, record_notify RecordNotify,
        wait_notify WaitNotify, set_label SetLabel, goto_label GotoLabel, activate Activate
    }

    async fn synchronize(&mut self, stream: Handle, timeout_ms: u32) -> Answer<()> {
        self.call_about(&stream, move |stream, reply| AscendRequest::Synchronize { stream, timeout_ms, reply }).await
    }

    released_on_drop!();
}

impl DeviceWorkHost<'_> {
    fn span(&self, stream: &Handle, buffer: &Handle, offset: u64, length: u64) -> wasmtime::Result<Result<Span>> {
        Ok(self.id_beside(stream, buffer)?.map(|id| Span { buffer: BufferId(id), offset, length }))
    }

    async fn enqueue(&mut self, stream: Handle, work: Result<Work>) -> Answer<()> {
        match work {
            Ok(work) => self.call_about(&stream, move |id, reply| AscendRequest::Enqueue(id, work, reply)).await,
            Err(fault) => Ok(Err(fault.into())),
        }
    }
}
