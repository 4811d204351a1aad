//! A guest's stdout or stderr, which takes every write at once.

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

/// What is done with the bytes. It must bound what it keeps.
pub trait Receiver: Send + 'static {
    fn receive(&mut self, bytes: &[u8]);
}

pub struct GuestOutput<R>(Arc<Mutex<R>>);

impl<R> GuestOutput<R> {
    pub fn new(receiver: R) -> Self {
        Self(Arc::new(Mutex::new(receiver)))
    }

    pub fn lock(&self) -> MutexGuard<'_, R> {
        self.0.lock()
    }
}

impl<R> Clone for GuestOutput<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R: Receiver> IsTerminal for GuestOutput<R> {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl<R: Receiver> StdoutStream for GuestOutput<R> {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    /// The default writes from another task, so a guest's last words could arrive after its trap is explained.
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl<R: Receiver> OutputStream for GuestOutput<R> {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.lock().receive(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(64 << 10)
    }
}

#[wasmtime_wasi::async_trait]
impl<R: Receiver> Pollable for GuestOutput<R> {
    async fn ready(&mut self) {}
}

impl<R: Receiver> AsyncWrite for GuestOutput<R> {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<std::io::Result<usize>> {
        self.0.lock().receive(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
