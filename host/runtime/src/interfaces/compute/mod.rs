//! `accelmon:plugin/compute`. The worker checks each request; this passes them on.

mod convert;

use crate::active::ClaimedSession;
use crate::bindings::compute::{self as wit, ComputeError, Host, HostSession};
use crate::interfaces::device_work::DeviceWorkHost;
use crate::policy::Grant;
use accelmon_protocols::compute::{BufferId, ComputeRequest, KernelId, Launch, Result};
use accelmon_worker::{Message, ReplyTo};
use std::time::Duration;
use wasmtime::component::Resource;

type Handle = Resource<ClaimedSession>;
/// The outer error is a trap, for a handle that is not the guest's.
type Answer<T> = wasmtime::Result<Result<T, ComputeError>>;

impl DeviceWorkHost<'_> {
    async fn call_session<R: Message>(
        &mut self,
        session: Handle,
        request: impl FnOnce(ReplyTo<Result<R>>) -> ComputeRequest + Send + 'static,
    ) -> Answer<R> {
        let calling = self.table.get(&session)?.worker.call(request);
        Ok(calling.await.flatten().map_err(Into::into))
    }

    /// For a request that is answered with the time that it took, which a guest gets in seconds.
    async fn time_in_session(
        &mut self,
        session: Handle,
        request: impl FnOnce(ReplyTo<Result<Duration>>) -> ComputeRequest + Send + 'static,
    ) -> Answer<f64> {
        Ok(self.call_session(session, request).await?.map(|time| time.as_secs_f64()))
    }
}

impl Host for DeviceWorkHost<'_> {
    async fn open(&mut self, device: u32) -> Answer<Handle> {
        let opened = match self.permitted_device(Grant::Compute, device) {
            Ok(device) => ClaimedSession::open(self.access, &device, self.run.force).await,
            Err(error) => Err(error),
        };
        Ok(match opened {
            Ok(session) => Ok(self.table.push(session)?),
            Err(error) => Err(error.into()),
        })
    }
}

impl HostSession for DeviceWorkHost<'_> {
    async fn describe(&mut self, session: Handle) -> wasmtime::Result<wit::Capabilities> {
        Ok(self.table.get(&session)?.capabilities.clone().into())
    }

    async fn allocate(&mut self, session: Handle, place: wit::Place, bytes: u64) -> Answer<u32> {
        let buffer =
            self.call_session(session, move |reply| ComputeRequest::Allocate(place.into(), bytes, reply)).await?;
        Ok(buffer.map(|buffer| buffer.0))
    }

    async fn release(&mut self, session: Handle, buffer: u32) -> Answer<()> {
        self.call_session(session, move |reply| ComputeRequest::Release(BufferId(buffer), reply)).await
    }

    async fn write(&mut self, session: Handle, buffer: u32, offset: u64, data: Vec<u8>) -> Answer<()> {
        self.call_session(session, move |reply| ComputeRequest::Write { buffer: BufferId(buffer), offset, data, reply })
            .await
    }

    async fn read(&mut self, session: Handle, span: wit::Span) -> Answer<Vec<u8>> {
        self.call_session(session, move |reply| ComputeRequest::Read(span.into(), reply)).await
    }

    async fn fill(&mut self, session: Handle, span: wit::Span, byte: u8) -> Answer<f64> {
        self.time_in_session(session, move |reply| ComputeRequest::Fill(span.into(), byte, reply)).await
    }

    async fn copy(&mut self, session: Handle, source: wit::Span, target: u32, offset: u64) -> Answer<f64> {
        self.time_in_session(session, move |reply| ComputeRequest::Copy {
            source: source.into(),
            target: BufferId(target),
            offset,
            reply,
        })
        .await
    }

    async fn write_pattern(&mut self, session: Handle, span: wit::Span, pattern: wit::Pattern) -> Answer<f64> {
        self.time_in_session(session, move |reply| ComputeRequest::WritePattern(span.into(), pattern.into(), reply))
            .await
    }

    async fn check_pattern(
        &mut self,
        session: Handle,
        span: wit::Span,
        pattern: wit::Pattern,
        invert: bool,
    ) -> Answer<wit::Comparison> {
        let request =
            move |reply| ComputeRequest::CheckPattern { span: span.into(), pattern: pattern.into(), invert, reply };
        Ok(self.call_session(session, request).await?.map(Into::into))
    }

    async fn build(&mut self, session: Handle, source: String, names: Vec<String>) -> Answer<Vec<u32>> {
        let kernels = self.call_session(session, move |reply| ComputeRequest::Build { source, names, reply }).await?;
        Ok(kernels.map(|kernels| kernels.iter().map(|kernel| kernel.0).collect()))
    }

    async fn launch(
        &mut self,
        session: Handle,
        kernel: u32,
        arguments: Vec<wit::Argument>,
        grid: Vec<u32>,
        group: Vec<u32>,
    ) -> Answer<f64> {
        let arguments = arguments.into_iter().map(Into::into).collect();
        let launch = Launch { kernel: KernelId(kernel), arguments, grid, group };
        self.time_in_session(session, move |reply| ComputeRequest::Launch(launch, reply)).await
    }

    async fn drop(&mut self, session: Handle) -> wasmtime::Result<()> {
        self.table.delete(session)?;
        Ok(())
    }
}
