//! The `compute` interface, from each language that is not Rust.

use super::{build, new_project, try_out};
use accelmon_harness::{Site, repository};

fn finds_a_stuck_bit(language: &str, extension: &str) {
    let site = Site::new();
    new_project(&site, "pattern", "diagnostic", language);
    let source = repository().join("tests/external/languages/guests/pattern").with_extension(extension);
    std::fs::copy(source, site.path("pattern/plugin").with_extension(extension)).unwrap();
    build(&site, "pattern", "pattern.wasm");
    site.write("pattern.toml", "grants = [\"compute\"]");
    try_out(&site, "test", "pattern.wasm", &["--devices", "7"]).expect(0, "0 wrong words");
    try_out(&site, "test", "pattern.wasm", &["--devices", "7", "--fault", "stuck-bit"]).expect(2, "1 wrong words");
}

#[test]
fn c() {
    finds_a_stuck_bit("c", "c");
}

#[test]
fn python() {
    finds_a_stuck_bit("python", "py");
}

#[test]
fn javascript() {
    finds_a_stuck_bit("js", "js");
}
