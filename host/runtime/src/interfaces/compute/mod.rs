//! `accelmon:plugin/compute`. The worker checks each request; this passes them on.

mod convert;

use crate::active::ComputeSession;
use crate::bindings::compute::{self as wit, ComputeError, Host, HostSession};
use crate::interfaces::device_work::DeviceWorkHost;
use crate::policy::Grant;
use accelmon_protocols::compute::{BufferId, ErrorKind, KernelId, Launch, Reply, Request, Result};
use wasmtime::component::Resource;

type Handle = Resource<ComputeSession>;
/// The outer error is a trap, for a handle that is not the guest's.
type Answer<T> = wasmtime::Result<Result<T, ComputeError>>;

/// Sends a request, and takes from the reply the one form that it can have.
macro_rules! ask {
    ($host:ident, $session:ident, $request:expr, $reply:pat => $value:expr) => {{
        let asking = $host.table.get(&$session)?.worker.request::<Request, Result<Reply>>($request);
        Ok(match asking.await.map_err(Into::into).flatten() {
            Ok($reply) => Ok($value),
            Ok(_) => Err(ErrorKind::Failed.because("the worker answered another question").into()),
            Err(error) => Err(error.into()),
        })
    }};
}

impl Host for DeviceWorkHost<'_> {
    async fn open(&mut self, device: u32) -> Answer<Handle> {
        let opened = match self.permitted_device(Grant::Compute, device) {
            Ok(device) => ComputeSession::open(self.access, &device, self.run.force).await,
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
        ask!(self, session, Request::Allocate(place.into(), bytes), Reply::Buffer(buffer) => buffer.0)
    }

    async fn release(&mut self, session: Handle, buffer: u32) -> Answer<()> {
        ask!(self, session, Request::Release(BufferId(buffer)), Reply::Done => ())
    }

    async fn write(&mut self, session: Handle, buffer: u32, offset: u64, data: Vec<u8>) -> Answer<()> {
        ask!(self, session, Request::Write { buffer: BufferId(buffer), offset, data }, Reply::Done => ())
    }

    async fn read(&mut self, session: Handle, span: wit::Span) -> Answer<Vec<u8>> {
        ask!(self, session, Request::Read(span.into()), Reply::Bytes(bytes) => bytes)
    }

    async fn fill(&mut self, session: Handle, span: wit::Span, byte: u8) -> Answer<f64> {
        ask!(self, session, Request::Fill(span.into(), byte), Reply::Took(time) => time.as_secs_f64())
    }

    async fn copy(&mut self, session: Handle, source: wit::Span, target: u32, offset: u64) -> Answer<f64> {
        let request = Request::Copy { source: source.into(), target: BufferId(target), offset };
        ask!(self, session, request, Reply::Took(time) => time.as_secs_f64())
    }

    async fn write_pattern(&mut self, session: Handle, span: wit::Span, pattern: wit::Pattern) -> Answer<f64> {
        ask!(self, session, Request::WritePattern(span.into(), pattern.into()), Reply::Took(time) => time.as_secs_f64())
    }

    async fn check_pattern(
        &mut self,
        session: Handle,
        span: wit::Span,
        pattern: wit::Pattern,
        invert: bool,
    ) -> Answer<wit::Comparison> {
        let request = Request::CheckPattern { span: span.into(), pattern: pattern.into(), invert };
        ask!(self, session, request, Reply::Compared(comparison) => comparison.into())
    }

    async fn build(&mut self, session: Handle, source: String, names: Vec<String>) -> Answer<Vec<u32>> {
        let request = Request::Build { source, names };
        ask!(self, session, request, Reply::Kernels(kernels) => kernels.iter().map(|kernel| kernel.0).collect())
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
        ask!(self, session, Request::Launch(launch), Reply::Took(time) => time.as_secs_f64())
    }

    async fn drop(&mut self, session: Handle) -> wasmtime::Result<()> {
        self.table.delete(session)?;
        Ok(())
    }
}
