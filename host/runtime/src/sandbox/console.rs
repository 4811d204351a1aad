//! Cuts a guest's stdout or stderr into lines for its log, and keeps a few to explain a crash.

use super::failure::begins_go_crash;
use super::guest_output::Receiver;
use crate::status::PluginLog;
use std::collections::VecDeque;
use std::sync::Arc;
use tracing::Level;

/// Enough for a Python traceback.
const TAIL_LINES: usize = 24;

pub struct Console {
    log: Arc<PluginLog>,
    level: Level,
    partial: Vec<u8>,
    tail: VecDeque<String>,
}

impl Console {
    pub fn new(log: Arc<PluginLog>, level: Level) -> Self {
        Self { log, level, partial: Vec::new(), tail: VecDeque::new() }
    }

    /// Ends a call, and returns the last lines that it wrote.
    pub fn take_tail(&mut self) -> Vec<String> {
        self.end_line();
        std::mem::take(&mut self.tail).into()
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(self.partial.trim_ascii_end()).into_owned();
        self.partial.clear();
        if line.is_empty() {
            return;
        }
        self.log.write(self.level, &line);
        if self.tail.len() == TAIL_LINES {
            // Go prints the cause and the innermost frames first, and then a trace of any length.
            if self.tail.front().is_some_and(|first| begins_go_crash(first)) {
                return;
            }
            self.tail.pop_front();
        }
        self.tail.push_back(line);
    }
}

impl Receiver for Console {
    fn receive(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            // One byte too many is kept, so that the log marks the line as cut.
            let room = (PluginLog::MAX_LINE_BYTES + 1).saturating_sub(self.partial.len());
            self.partial.extend_from_slice(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }
}
