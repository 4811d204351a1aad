//! Passes what a worker prints to the log, and keeps the last of it to explain a crash.

use accelmon_core::Moment;
use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

const MAX_LINE_BYTES: u64 = 512;
const KEPT_LINES: usize = 6;
const LINES_PER_WINDOW: u64 = 20;
const WINDOW: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct LastLines(VecDeque<String>);

impl LastLines {
    pub fn push(&mut self, line: String) {
        if self.0.len() == KEPT_LINES {
            self.0.pop_front();
        }
        self.0.push_back(line);
    }

    /// Joins the lines into one, since the text ends up in tables and logs.
    pub fn joined(&self) -> Option<String> {
        self.0.iter().cloned().reduce(|all, line| all + " | " + &line)
    }
}

/// Runs until the pipe closes.
pub fn forward(role: &str, pipe: impl Read, mut keep: impl FnMut(String)) {
    let log_omitted = |lines: u64| {
        if lines > LINES_PER_WINDOW {
            tracing::info!("{role} worker: {} more lines were left out", lines - LINES_PER_WINDOW);
        }
    };
    let mut pipe = BufReader::new(pipe);
    let mut bytes = Vec::new();
    let mut window_ends = Moment::DAWN;
    let mut lines = 0;
    while pipe.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes).is_ok_and(|count| count > 0) {
        let line = String::from_utf8_lossy(&bytes).trim().replace(char::is_control, " ");
        bytes.clear();
        if line.is_empty() {
            continue;
        }
        if Moment::now() >= window_ends {
            log_omitted(lines);
            lines = 0;
            window_ends = Moment::now() + WINDOW;
        }
        lines += 1;
        if lines <= LINES_PER_WINDOW {
            tracing::info!("{role} worker: {line}");
        }
        keep(line);
    }
    log_omitted(lines);
}
