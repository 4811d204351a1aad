//! Everything that reaches the terminal. Text may come from plugins or other users, so control characters are escaped.

mod quantity;

pub use quantity::{node_reading, quantity, reading};

use accelmon_core::DeviceIndex;
use accelmon_core::text::{acts_on_terminal, printable};
use comfy_table::{Table, presets};
use serde::Serialize;
use std::io::{ErrorKind, Write};
use std::time::{Duration, UNIX_EPOCH};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// What a shell reports for a program that SIGPIPE has ended.
const BROKEN_PIPE_EXIT_CODE: i32 = 141;

/// Writes to stdout. It ends the program quietly if the reader has gone, as after `| head`.
pub fn bytes(bytes: &[u8]) {
    let mut stdout = std::io::stdout().lock();
    if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        if error.kind() == ErrorKind::BrokenPipe {
            std::process::exit(BROKEN_PIPE_EXIT_CODE);
        }
        note(&format!("accelmon: cannot write the output: {error}"));
        std::process::exit(crate::commands::UNCHECKED.into());
    }
}

/// Prints text, keeping its line breaks.
pub fn lines(text: &str) {
    bytes(escape_lines(text).as_bytes());
}

/// As [`lines`], on stderr.
pub fn note(text: &str) {
    std::io::stderr().write_all(escape_lines(text).as_bytes()).ok();
}

/// A heading, then text whose every line is indented under it.
pub fn section(heading: &str, text: &str) {
    lines(&format!("\n{}\n  {}", printable(heading), text.replace('\n', "\n  ")));
}

pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    bytes(escape_json(&serde_json::to_string_pretty(value)?).as_bytes());
    Ok(())
}

/// As [`json`], on one line.
pub fn json_line(value: &impl Serialize) -> anyhow::Result<()> {
    bytes(escape_json(&serde_json::to_string(value)?).as_bytes());
    Ok(())
}

pub fn table(header: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<String>>) {
    bytes((render_table(header, rows) + "\n").as_bytes());
}

pub fn render_table(header: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header.iter().map(|cell| printable(cell.as_ref())));
    }
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Unix seconds as a date and time in UTC.
pub fn time(seconds: f64) -> String {
    let since_epoch = Duration::try_from_secs_f64(seconds).unwrap_or_default();
    humantime::format_rfc3339_seconds(UNIX_EPOCH + since_epoch).to_string()
}

/// A device by its index; by its id if it is no longer listed.
pub fn device(index: Option<DeviceIndex>, id: &Option<String>) -> String {
    index.map(|index| index.to_string()).or(id.clone()).unwrap_or("node".into())
}

/// Sends the log to stderr. Outside the daemon there are no timestamps, and what plugins print is always shown.
pub fn start_log(level: Level, daemon: bool) {
    let guests = if daemon { level } else { level.max(Level::INFO) };
    let filter = Targets::new().with_target("accelmon", level).with_target("guest", guests).with_default(Level::ERROR);
    let layer =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    let layer = if daemon { layer.boxed() } else { layer.without_time().boxed() };
    tracing_subscriber::registry().with(layer).with(filter).init();
}

fn escape_lines(text: &str) -> String {
    text.split('\n').map(|line| printable(line) + "\n").collect()
}

/// Escapes the characters that act on a terminal and that serde leaves as they are. They occur only inside strings, so
/// the JSON keeps its meaning.
fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len() + 1);
    for character in json.chars() {
        if character != '\n' && acts_on_terminal(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped + "\n"
}
