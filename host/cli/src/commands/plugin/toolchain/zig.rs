//! Zig, on the C SDK. It brings its own C compiler and libc, and gives a core module, which the host converts.

use super::c::{self, WIT_OBJECT};
use super::{Missing, find, python, run};
use accelmon_runtime::PluginKind;
use anyhow::Context;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const VERSION: &str = "0.17.1";
const TARGET: [&str; 4] = ["-target", "wasm32-wasi", "-lc", "-Isdk"];

pub fn missing(folder: &Path) -> Vec<Missing> {
    if tool(folder).is_some() { Vec::new() } else { python::pip_package(folder, "ziglang", VERSION) }
}

pub fn build(folder: &Path, kind: PluginKind, output: &Path) -> anyhow::Result<()> {
    let program = tool(folder).unwrap_or("zig".into());
    let mut translate = Command::new(&program);
    translate.current_dir(folder).arg("translate-c").args(TARGET).arg(format!("sdk/{kind}.h"));
    let declarations = output.with_file_name("c.zig");
    fs::write(&declarations, run(&mut translate)?).context("cannot write a temporary file")?;

    let mut zig = Command::new(&program);
    zig.current_dir(folder).args(["build-exe", "-mexec-model=reactor", "-fno-entry", "--stack", "262144"]);
    zig.arg(format!("-femit-bin={}", output.display()));
    zig.args(TARGET).args(["-O", "ReleaseSafe"]);
    zig.args(["-cflags", "-fno-sanitize=undefined", "--"]).args(c::sources(folder, &["c"])?).arg(WIT_OBJECT);
    zig.args(["--dep", "plugin", "-Mroot=sdk/root.zig"]);
    zig.args(["--dep", "accelmon", "-Mplugin=plugin.zig"]);
    zig.args(["--dep", "c", "-Maccelmon=sdk/accelmon.zig"]);
    run(zig.arg(format!("-Mc={}", declarations.display())))?;
    Ok(())
}

/// Zig's Python package names its program `python-zig`. The project's own copy comes first, since Zig changes fast.
fn tool(folder: &Path) -> Option<PathBuf> {
    find("python-zig", Some(folder.join(".venv/bin"))).or_else(|| find("zig", None))
}
