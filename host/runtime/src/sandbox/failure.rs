//! Says why a call into a guest failed, in words that its author can act on.

use super::limits::{CallInterruption, MAX_HANDLES, MAX_TRANSFER_BYTES};
use super::memory::MemoryLimit;
use crate::call_error::CallError;
use accelmon_core::text::clip;
use bytesize::ByteSize;
use wasmtime::{Trap, WasmBacktrace};
use wasmtime_wasi::I32Exit;

const MAX_FRAMES: usize = 16;

/// For an error that the guest returned. Python and JavaScript catch a failed allocation, and return it like any other.
pub fn explain_returned(message: &str, memory: &MemoryLimit) -> CallError {
    if !memory.refused {
        return CallError::new(message);
    }
    CallError { fatal: true, out_of_memory: true, ..CallError::new(&format!("{}\n{message}", exhaustion(memory))) }
}

pub fn explain_interruption(interruption: &CallInterruption, memory: &MemoryLimit, stderr: &[String]) -> CallError {
    let mut message = match interruption {
        _ if memory.refused => exhaustion(memory),
        CallInterruption::Cpu(limit) => format!("it used more than its {limit:?} of CPU in one call"),
        CallInterruption::Timeout(limit) => format!("it did not return within {limit:?}"),
        CallInterruption::Trap(error) => cause(error, stderr),
    };
    for line in stderr {
        message += &format!("\n  {}", clip(line, 200));
    }
    if let CallInterruption::Trap(error) = interruption {
        let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
        write_backtrace(&mut message, frames.iter().filter_map(|frame| frame.func_name()));
    }
    let overran = !matches!(interruption, CallInterruption::Trap(_));
    CallError { fatal: true, out_of_memory: memory.refused, overran, ..CallError::new(&message) }
}

fn exhaustion(memory: &MemoryLimit) -> String {
    format!("it ran out of memory; its limit is {}", ByteSize(memory.limit as u64))
}

fn cause(error: &wasmtime::Error, stderr: &[String]) -> String {
    let root = error.root_cause().to_string();
    match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => "it overflowed its stack".into(),
        Some(Trap::MemoryOutOfBounds) => "it reached outside its memory, by a stack overflow or a bad pointer".into(),
        // Languages end a panic or an uncaught exception in one of these two ways, after saying why.
        Some(Trap::UnreachableCodeReached) => crashed_saying(stderr, "unreachable code was run"),
        None if error.is::<I32Exit>() => crashed_saying(stderr, "it called exit"),
        // Wasmtime does not export the types of these errors, so only their text tells them apart.
        None if root.contains("fuel") => {
            format!("it passed the host more than {} at once", ByteSize(MAX_TRANSFER_BYTES as u64))
        }
        None if root.contains("handle") || root.contains("resource table has no free keys") => {
            format!("it held more than {MAX_HANDLES} handles, or misused one ({root})")
        }
        _ => format!("it crashed: {root}"),
    }
}

fn crashed_saying(stderr: &[String], otherwise: &str) -> String {
    match last_words(stderr) {
        Some(line) => format!("it crashed: {}", clip(line, 300)),
        None => format!("it crashed ({otherwise})"),
    }
}

/// Python prints an exception after its indented frames, Rust a panic's message on the line after its place, and Go
/// the cause before its trace.
fn last_words(stderr: &[String]) -> Option<&String> {
    let after_panic = stderr.iter().skip_while(|line| !line.contains("panicked at")).nth(1);
    let go_cause = stderr.iter().find(|line| begins_go_crash(line));
    let mut traceback = stderr.iter().skip_while(|line| !line.starts_with("  File \""));
    traceback.find(|line| !line.starts_with(' ')).or(after_panic).or(go_cause).or(stderr.last())
}

pub fn begins_go_crash(line: &str) -> bool {
    line.starts_with("panic: ") || line.starts_with("fatal error: ")
}

fn write_backtrace<'a>(message: &mut String, functions: impl Iterator<Item = &'a str>) {
    let functions: Vec<_> =
        functions.take(2 * MAX_FRAMES).map(|name| format!("{:#}", rustc_demangle::demangle(name))).collect();
    // A Rust panic puts a dozen frames of its own above the author's.
    let panic = functions.iter().rposition(|function| function.starts_with("core::panicking::"));
    for (depth, function) in functions[panic.unwrap_or(0)..].iter().take(MAX_FRAMES).enumerate() {
        if depth == 0 {
            *message += "\nbacktrace:";
        }
        *message += &format!("\n  {depth}: {}", clip(function, 200));
    }
}
