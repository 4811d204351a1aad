//! componentize-py, from the project's `.venv` or the `PATH`.

use super::{Missing, debian_package, find, run_to};
use crate::commands::plugin::project::shell_word;
use std::path::{Path, PathBuf};
use std::process::Command;

const TOOL: &str = "componentize-py";
const VERSION: &str = "0.25.1";

pub fn missing(folder: &Path) -> Vec<Missing> {
    if tool(folder).is_some() { Vec::new() } else { pip_package(folder, TOOL, VERSION) }
}

/// What it takes to install a package in the project's `.venv`.
pub fn pip_package(folder: &Path, name: &'static str, version: &str) -> Vec<Missing> {
    // Debian's Python can make a virtual environment only with a further package.
    let probe = Command::new("python3").args(["-I", "-c", "import ensurepip"]).output();
    let mut missing = Vec::new();
    if !probe.is_ok_and(|probe| probe.status.success()) {
        missing.push(debian_package("Python's venv", "python3-venv"));
    }
    let venv = shell_word(&folder.join(".venv"));
    let pip = shell_word(&folder.join(".venv/bin/pip"));
    let install = format!("python3 -m venv {venv} && {pip} install {name}=={version}");
    missing.push(Missing { name, install });
    missing
}

pub fn build(folder: &Path, world: &str, output: &Path) -> anyhow::Result<()> {
    let mut command = Command::new(tool(folder).unwrap_or(TOOL.into()));
    command.args(["--quiet", "-d", "sdk/wit", "-w", world, "componentize", "entry", "-p", ".", "-p", "sdk"]);
    let venv = folder.join(".venv");
    if venv.is_dir() {
        // This lets the plugin import the packages that are installed there.
        command.env("VIRTUAL_ENV", venv);
    }
    run_to(&mut command, folder, output)
}

fn tool(folder: &Path) -> Option<PathBuf> {
    find(TOOL, Some(folder.join(".venv/bin")))
}
