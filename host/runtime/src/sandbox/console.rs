//! A guest's stdout and stderr: cut into lines for its log, with the last few kept to explain a crash.

use crate::status::PluginLog;
use bytes::Bytes;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use tokio::io::AsyncWrite;
use tracing::Level;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

/// Enough for a Python traceback.
const TAIL_LINES: usize = 24;

/// One instance's stdout or stderr.
#[derive(Clone)]
pub struct Console(Arc<Mutex<Lines>>);

struct Lines {
    log: Arc<PluginLog>,
    level: Level,
    partial: Vec<u8>,
    tail: VecDeque<String>,
}

impl Console {
    pub fn new(log: Arc<PluginLog>, level: Level) -> Self {
        Self(Arc::new(Mutex::new(Lines { log, level, partial: Vec::new(), tail: VecDeque::new() })))
    }

    /// Ends a call, and returns the last lines that it wrote.
    pub fn take_tail(&self) -> Vec<String> {
        let mut lines = self.0.lock();
        lines.end_line();
        std::mem::take(&mut lines.tail).into()
    }

    fn push(&self, bytes: &[u8]) {
        let mut lines = self.0.lock();
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            // One byte too many is kept, so that the log marks the line as cut.
            let room = (PluginLog::MAX_LINE_BYTES + 1).saturating_sub(lines.partial.len());
            lines.partial.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                lines.end_line();
            }
        }
    }
}

impl Lines {
    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(self.partial.trim_ascii_end()).into_owned();
        self.partial.clear();
        if !line.is_empty() {
            self.log.write(self.level, &line);
            if self.tail.len() == TAIL_LINES {
                self.tail.pop_front();
            }
            self.tail.push_back(line);
        }
    }
}

impl IsTerminal for Console {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Console {
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }

    /// The default writes from another task, so a guest's last words could arrive after its trap is explained.
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }
}

impl OutputStream for Console {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.push(&bytes);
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
impl Pollable for Console {
    async fn ready(&mut self) {}
}

impl AsyncWrite for Console {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<std::io::Result<usize>> {
        self.push(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
