//! cargo, whose wasip2 target gives a component.

use super::{Missing, debian_package, find, reported_path, run};
use anyhow::Context;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

const TARGET: &str = "wasm32-wasip2";

pub fn missing(folder: &Path) -> Vec<Missing> {
    let mut missing = Vec::new();
    // Even a wasm build needs a native linker, for its macros.
    if find("cc", None).is_none() {
        missing.push(debian_package("a C linker", "gcc libc6-dev"));
    }
    let mut libraries = Command::new("rustc");
    libraries.current_dir(folder).args(["--print", "target-libdir", "--target", TARGET]);
    if find("cargo", None).is_none() {
        let install = format!("curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- --target {TARGET}");
        missing.push(Missing { name: "Rust", install });
    } else if reported_path(&mut libraries).is_none() {
        missing.push(Missing { name: "Rust's wasm target", install: format!("rustup target add {TARGET}") });
    }
    missing
}

/// Cargo says where the file is, since its settings can put the target folder anywhere.
pub fn build(folder: &Path) -> anyhow::Result<PathBuf> {
    let arguments = ["build", "--release", "--lib", "--target", TARGET, "--message-format=json-render-diagnostics"];
    let report = run(Command::new("cargo").current_dir(folder).args(arguments))?;
    let messages = report.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let mut files = messages.filter_map(|message| message["filenames"].as_array().cloned()).flatten();
    let built = files.rfind(|file| file.as_str().is_some_and(|file| file.ends_with(".wasm")));
    let built = built.as_ref().and_then(Value::as_str).map(PathBuf::from);
    built.context("cargo built no .wasm file; Cargo.toml needs crate-type = [\"cdylib\"] under [lib]")
}
