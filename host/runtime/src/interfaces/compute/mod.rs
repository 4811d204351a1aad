//! `accelmon:plugin/compute`. The worker checks each request; this passes them on.

mod convert;

use crate::active::ClaimedSession;
use crate::bindings::compute::{self as wit, ComputeError, Host, HostSession};
use crate::interfaces::device_work::DeviceWorkHost;
use crate::policy::Grant;
use accelmon_protocols::compute::{ComputeRequest, KernelId, Launch, Result};
use accelmon_worker::{Message, ReplyTo};
use std::time::Duration;
use wasmtime::component::Resource;

type Handle = Resource<ClaimedSession>;
/// The outer error is a trap, for a handle that is not the guest's.
type Answer<T> = wasmtime::Result<Result<T, ComputeError>>;

impl DeviceWorkHost<'_> {
    /// `resolve` turns the guest's numbers into the worker's, and `request` gets the result.
    async fn call_session<A: Send + 'static, R: Message>(
        &mut self,
        session: &Handle,
        resolve: impl FnOnce(&ClaimedSession) -> Result<A>,
        request: impl FnOnce(A, ReplyTo<Result<R>>) -> ComputeRequest + Send + 'static,
    ) -> Answer<R> {
        let session = self.table.get(session)?;
        let calling = match resolve(session) {
            Ok(resolved) => session.worker.call(move |reply| request(resolved, reply)),
            Err(error) => return Ok(Err(error.into())),
        };
        Ok(calling.await.flatten().map_err(Into::into))
    }
}

/// Work is answered with the time that it took, which a guest gets in seconds.
fn in_seconds(answer: Answer<Duration>) -> Answer<f64> {
    Ok(answer?.map(|time| time.as_secs_f64()))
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
        let request = move |(), reply| ComputeRequest::Allocate(place.into(), bytes, reply);
        let buffer = self.call_session(&session, |_| Ok(()), request).await?;
        let buffers = &mut self.table.get_mut(&session)?.buffers;
        Ok(buffer.map(|buffer| buffers.add(buffer.0)))
    }

    async fn release(&mut self, session: Handle, buffer: u32) -> Answer<()> {
        let released = self.call_session(&session, |own| own.buffer(buffer), ComputeRequest::Release).await?;
        self.table.get_mut(&session)?.buffers.remove(buffer);
        Ok(released)
    }

    async fn write(&mut self, session: Handle, buffer: u32, offset: u64, data: Vec<u8>) -> Answer<()> {
        let request = move |buffer, reply| ComputeRequest::Write { buffer, offset, data, reply };
        self.call_session(&session, |own| own.buffer(buffer), request).await
    }

    async fn read(&mut self, session: Handle, span: wit::Span) -> Answer<Vec<u8>> {
        self.call_session(&session, |own| own.span(span), ComputeRequest::Read).await
    }

    async fn fill(&mut self, session: Handle, span: wit::Span, byte: u8) -> Answer<f64> {
        let request = move |span, reply| ComputeRequest::Fill(span, byte, reply);
        in_seconds(self.call_session(&session, |own| own.span(span), request).await)
    }

    async fn copy(&mut self, session: Handle, source: wit::Span, target: u32, offset: u64) -> Answer<f64> {
        let resolve = |own: &ClaimedSession| Ok((own.span(source)?, own.buffer(target)?));
        let request = move |(source, target), reply| ComputeRequest::Copy { source, target, offset, reply };
        in_seconds(self.call_session(&session, resolve, request).await)
    }

    async fn write_pattern(&mut self, session: Handle, span: wit::Span, pattern: wit::Pattern) -> Answer<f64> {
        let request = move |span, reply| ComputeRequest::WritePattern(span, pattern.into(), reply);
        in_seconds(self.call_session(&session, |own| own.span(span), request).await)
    }

    async fn check_pattern(
        &mut self,
        session: Handle,
        span: wit::Span,
        pattern: wit::Pattern,
        invert: bool,
    ) -> Answer<wit::Comparison> {
        let request = move |span, reply| ComputeRequest::CheckPattern { span, pattern: pattern.into(), invert, reply };
        Ok(self.call_session(&session, |own| own.span(span), request).await?.map(Into::into))
    }

    async fn build(&mut self, session: Handle, source: String, names: Vec<String>) -> Answer<Vec<u32>> {
        let request = move |(), reply| ComputeRequest::Build { source, names, reply };
        let built = self.call_session(&session, |_| Ok(()), request).await?;
        let kernels = &mut self.table.get_mut(&session)?.kernels;
        Ok(built.map(|built| built.iter().map(|kernel| kernels.add(kernel.0)).collect()))
    }

    async fn launch(
        &mut self,
        session: Handle,
        kernel: u32,
        arguments: Vec<wit::Argument>,
        grid: Vec<u32>,
        group: Vec<u32>,
    ) -> Answer<f64> {
        let resolve = |own: &ClaimedSession| {
            let kernel = KernelId(own.kernels.find(kernel)?);
            let arguments = arguments.into_iter().map(|argument| own.argument(argument)).collect::<Result<_>>()?;
            Ok(Launch { kernel, arguments, grid, group })
        };
        in_seconds(self.call_session(&session, resolve, ComputeRequest::Launch).await)
    }

    async fn drop(&mut self, session: Handle) -> wasmtime::Result<()> {
        self.table.delete(session)?;
        Ok(())
    }
}
