//! Says why a call into a guest failed, in words that its author can act on.

use super::{Guest, MAX_HANDLES, MAX_TRANSFER_BYTES};
use accelmon_core::text::clip;
use bytesize::ByteSize;
use std::fmt::Write;
use std::time::Duration;
use wasmtime::{Trap, WasmBacktrace};

const MAX_MESSAGE_BYTES: usize = 8 << 10;
const MAX_FRAMES: usize = 16;

/// What ended a call early. The instance is unusable after it.
pub enum Interruption {
    Cpu(Duration),
    Timeout(Duration),
    Trap(wasmtime::Error),
}

#[derive(Clone, Debug)]
pub struct Fault {
    /// The first line is the cause. The guest's last output and a backtrace may follow.
    pub message: String,
    /// The instance must be replaced.
    pub fatal: bool,
    pub out_of_memory: bool,
    /// It passed its limit on CPU or time.
    pub overran: bool,
}

impl Fault {
    /// An error that the guest returned, or a result that breaks the contract.
    pub fn reported(message: &str) -> Self {
        Self { message: clip(message, MAX_MESSAGE_BYTES), fatal: false, out_of_memory: false, overran: false }
    }

    /// Python and JavaScript catch a failed allocation, and return it like any other error.
    pub fn returned(message: &str, guest: &Guest) -> Self {
        if !guest.memory.refused {
            return Self::reported(message);
        }
        Self { fatal: true, out_of_memory: true, ..Self::reported(&format!("{}\n{message}", exhaustion(guest))) }
    }

    pub fn explain(interruption: Interruption, guest: &Guest, stderr: &[String]) -> Self {
        let out_of_memory = guest.memory.refused;
        let mut message = match &interruption {
            _ if out_of_memory => exhaustion(guest),
            Interruption::Cpu(limit) => format!("it used more than its {limit:?} of CPU in one call"),
            Interruption::Timeout(limit) => format!("it did not return within {limit:?}"),
            Interruption::Trap(error) => cause(error, stderr),
        };
        stderr.iter().for_each(|line| _ = write!(message, "\n  {}", clip(line, 200)));
        if let Interruption::Trap(error) = &interruption {
            let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
            write_backtrace(&mut message, frames.iter().filter_map(|frame| frame.func_name()));
        }
        Self {
            fatal: true,
            out_of_memory,
            overran: !matches!(interruption, Interruption::Trap(_)),
            ..Self::reported(&message)
        }
    }
}

fn exhaustion(guest: &Guest) -> String {
    format!("it ran out of memory; its limit is {}", ByteSize(guest.memory.limit as u64))
}

fn cause(error: &wasmtime::Error, stderr: &[String]) -> String {
    let root = error.root_cause().to_string();
    match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => "it overflowed its stack".into(),
        Some(Trap::MemoryOutOfBounds) => "it reached outside its memory, by a stack overflow or a bad pointer".into(),
        // Languages end a panic or an uncaught exception this way, after saying why.
        Some(Trap::UnreachableCodeReached) => match last_words(stderr) {
            Some(line) => format!("it crashed: {}", clip(line, 300)),
            None => "it crashed (unreachable code was run)".into(),
        },
        None if root.contains("fuel") => {
            format!("it passed the host more than {} at once", ByteSize(MAX_TRANSFER_BYTES as u64))
        }
        None if root.contains("handle") || root.contains("resource table has no free keys") => {
            format!("it held more than {MAX_HANDLES} handles, or misused one ({root})")
        }
        _ => format!("it crashed: {root}"),
    }
}

/// Python prints an exception after its indented frames, and Rust a panic's message on the line after its place.
fn last_words(stderr: &[String]) -> Option<&String> {
    let after_panic = stderr.iter().skip_while(|line| !line.contains("panicked at")).nth(1);
    let mut traceback = stderr.iter().skip_while(|line| !line.starts_with("  File \""));
    traceback.find(|line| !line.starts_with(' ')).or(after_panic).or(stderr.last())
}

fn write_backtrace<'a>(message: &mut String, functions: impl Iterator<Item = &'a str>) {
    let functions: Vec<_> =
        functions.take(2 * MAX_FRAMES).map(|name| format!("{:#}", rustc_demangle::demangle(name))).collect();
    // A Rust panic puts a dozen frames of its own above the author's.
    let panic = functions.iter().rposition(|function| function.starts_with("core::panicking::"));
    for (depth, function) in functions[panic.unwrap_or(0)..].iter().take(MAX_FRAMES).enumerate() {
        message.push_str(if depth == 0 { "\nbacktrace:" } else { "" });
        _ = write!(message, "\n  {depth}: {}", clip(function, 200));
    }
}
