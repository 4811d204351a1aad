//! How any test says that this machine lacks something that it needs.
//!
//! Rust counts a test that returns early as passed. So CI sets `ACCELMON_NO_SKIPS`, which makes a skip a failure.

use std::io::Write;
use std::path::PathBuf;

/// Says that the running test is skipped, or with `ACCELMON_NO_SKIPS` fails it. The caller then returns.
#[track_caller]
pub fn skip(reason: &str) {
    let is_forbidden = std::env::var_os("ACCELMON_NO_SKIPS").is_some_and(|value| !value.is_empty());
    assert!(!is_forbidden, "ACCELMON_NO_SKIPS is set, and this test would be skipped: {reason}");
    skip_even_in_ci(reason);
}

/// As [`skip`], for something that CI cannot have. It never fails the test.
pub fn skip_even_in_ci(reason: &str) {
    let test = std::thread::current();
    // The test runner hides what a passing test prints with `eprintln!`, but not what it writes to stderr itself.
    writeln!(std::io::stderr(), "skipping {}: {reason}", test.name().unwrap_or_default()).ok();
}

/// The path in a variable. If that is not set, this calls [`skip`].
#[track_caller]
pub fn path_or_skip(variable: &str) -> Option<PathBuf> {
    let path = path_in(variable);
    if path.is_none() {
        skip(&format!("{variable} is not set"));
    }
    path
}

/// The path in a variable, unless that is unset or empty.
pub fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}
