//! Tells from a program's stderr that it has a bug.
//!
//! Python exits with 1 after an uncaught exception, and Go, Perl and the shells with 2 after some errors of their own. By
//! the exit code alone, those would be faults of the node.

/// What dash and bash say of a script that is broken, or that lacks a program. A missing file may be a real fault.
const SHELL_ERRORS: [&str; 7] = [
    "syntax error",
    "unexpected eof",
    "bad substitution",
    "parameter not set",
    "unbound variable",
    "not found",
    ".: cannot open",
];

/// The line that names the bug.
pub fn find_cause(stderr: &str) -> Option<&str> {
    let has_line = |start: &str| stderr.lines().any(|line| line.starts_with(start));
    let last_line = stderr.lines().last()?;
    if is_go_panic(stderr) {
        return stderr.lines().find(|line| line.starts_with("panic: ") || line.starts_with("fatal error: "));
    }
    if has_line("Traceback (most recent call last)") || has_line("SyntaxError: ") || has_line("IndentationError: ") {
        return Some(last_line);
    }
    if last_line.starts_with("BEGIN failed--compilation aborted") {
        return stderr.lines().next();
    }
    // A script that goes on to print a reason of its own has dealt with the error.
    shell_message(last_line)?;
    let is_bug = |message: &str| SHELL_ERRORS.iter().any(|error| message.to_ascii_lowercase().contains(error));
    stderr.lines().find(|line| shell_message(line).is_some_and(is_bug))
}

pub fn is_go_panic(stderr: &str) -> bool {
    stderr.lines().any(|line| line.starts_with("goroutine "))
}

/// The rest of a line that begins as a shell's own do, with `/path/script: 3: ` or `/path/script: line 3: `.
fn shell_message(line: &str) -> Option<&str> {
    let (script, rest) = line.split_once(": ")?;
    let (place, message) = rest.split_once(": ")?;
    let is_line_number = place.trim_start_matches("line ").parse::<u32>().is_ok();
    (script.contains('/') && is_line_number).then_some(message)
}
