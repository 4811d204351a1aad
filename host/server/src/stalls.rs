//! Bounds the replies that wait in memory for clients that do not read.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Sleep;

/// A connection that takes no byte for this long has stalled.
const STALL_AFTER: Duration = Duration::from_millis(500);
/// Each stalled connection keeps one reply in memory. A few are normal, such as a client whose output goes to a pager.
const MAX_STALLED: usize = 16;

/// Limits how many of one listener's connections may be stalled at once.
#[derive(Clone)]
pub struct StallLimit(Arc<Semaphore>);

/// A stream whose write fails if it stalls when the limit has been reached.
pub struct StallLimitedStream<S> {
    stream: S,
    permits: Arc<Semaphore>,
    state: WriteState,
}

enum WriteState {
    Flowing,
    Blocked(Pin<Box<Sleep>>),
    Stalled { _permit: OwnedSemaphorePermit },
}

impl StallLimit {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(MAX_STALLED)))
    }

    pub fn guard<S>(&self, stream: S) -> StallLimitedStream<S> {
        StallLimitedStream { stream, permits: self.0.clone(), state: WriteState::Flowing }
    }
}

impl<S> StallLimitedStream<S> {
    fn track_write(&mut self, context: &mut Context, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.state = WriteState::Flowing;
            return written;
        }
        if let WriteState::Flowing = self.state {
            self.state = WriteState::Blocked(Box::pin(tokio::time::sleep(STALL_AFTER)));
        }
        if let WriteState::Blocked(timer) = &mut self.state
            && timer.as_mut().poll(context).is_ready()
        {
            let permit = self.permits.clone().try_acquire_owned().map_err(|_| ErrorKind::TimedOut)?;
            self.state = WriteState::Stalled { _permit: permit };
        }
        Poll::Pending
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for StallLimitedStream<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for StallLimitedStream<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.track_write(context, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, parts);
        self.track_write(context, written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
