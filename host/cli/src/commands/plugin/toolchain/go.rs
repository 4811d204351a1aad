//! The standard Go toolchain, from the project's `.go` or the `PATH`. It gives a core module, which the host converts.

use super::{Missing, find, run};
use crate::commands::plugin::project::shell_word;
use anyhow::Context;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const VERSION: &str = "1.26.3";
/// The SDK takes memory from Go's runtime through functions that have had their present form since Go 1.25.
const OLDEST_MINOR_VERSION: u32 = 25;

pub fn missing(folder: &Path) -> Vec<Missing> {
    if minor_version(folder).is_some_and(|minor| minor >= OLDEST_MINOR_VERSION) {
        return Vec::new();
    }
    // Distributions' packages are mostly too old.
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let archive = format!("https://go.dev/dl/go{VERSION}.linux-{architecture}.tar.gz");
    let own = shell_word(&folder.join(".go"));
    let install = format!("mkdir -p {own} && curl -sSfL {archive} | tar -xz --strip-components 1 -C {own}");
    vec![Missing { name: "Go 1.25 or later", install }]
}

pub fn build(folder: &Path, output: &Path) -> anyhow::Result<()> {
    let mut go = Command::new(tool(folder).unwrap_or("go".into()));
    // A workspace in the folders above would not list this module.
    go.current_dir(folder).env("GOOS", "wasip1").env("GOARCH", "wasm").env("GOWORK", "off");
    // Without paths in the result, all projects share the compiled SDK in Go's cache.
    go.args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-checklinkname=0", "-o"]);
    run(go.arg(output).arg("."))?;

    // This section holds the WIT, by which the host knows what the module is.
    let section = folder.join("sdk/wit_component_type.bin");
    let mut module = fs::read(output).context("go built no module")?;
    module.extend(fs::read(&section).with_context(|| format!("cannot read {}", section.display()))?);
    Ok(fs::write(output, module)?)
}

/// Such as 26, for a toolchain that says `go version go1.26.3 linux/amd64`.
fn minor_version(folder: &Path) -> Option<u32> {
    let output = Command::new(tool(folder)?).arg("version").current_dir(folder).output().ok()?;
    let (_, version) = str::from_utf8(&output.stdout).ok()?.split_once("go1.")?;
    version.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

fn tool(folder: &Path) -> Option<PathBuf> {
    find("go", Some(folder.join(".go/bin")))
}
