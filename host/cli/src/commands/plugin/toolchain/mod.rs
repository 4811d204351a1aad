//! Finds and runs each language's own tools.

mod c;
mod cpp;
mod go;
mod js;
mod python;
mod rust;
mod ts;
mod zig;

use super::project::{Language, Project};
use anyhow::{Context, ensure};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A part of a toolchain that is not installed.
pub struct Missing {
    pub name: &'static str,
    /// The command that installs it.
    pub install: String,
}

pub fn missing(project: &Project, folder: &Path) -> Vec<Missing> {
    match project.language {
        Language::Rust => rust::missing(folder),
        Language::C => c::missing(),
        Language::Cpp => cpp::missing(),
        Language::Zig => zig::missing(folder),
        Language::Go => go::missing(folder),
        Language::Python => python::missing(folder),
        Language::Js => js::missing(folder),
        Language::Ts => ts::missing(folder),
    }
}

/// Returns the built file, which is `scratch` unless the toolchain has a place of its own. Both paths are absolute.
pub fn build(project: &Project, folder: &Path, scratch: &Path) -> anyhow::Result<PathBuf> {
    let world = format!("{}-plugin", project.kind);
    match project.language {
        Language::Rust => return rust::build(folder),
        Language::C => c::build(folder, scratch)?,
        Language::Cpp => cpp::build(folder, scratch)?,
        Language::Zig => zig::build(folder, project.kind, scratch)?,
        Language::Go => go::build(folder, scratch)?,
        Language::Python => python::build(folder, &world, scratch)?,
        Language::Js => js::build(folder, &world, project.source(), scratch)?,
        Language::Ts => ts::build(folder, &world, scratch)?,
    }
    Ok(scratch.into())
}

/// Runs a tool in the project's folder, and has it write `output`.
fn run_to(command: &mut Command, folder: &Path, output: &Path) -> anyhow::Result<()> {
    run(command.current_dir(folder).arg("-o").arg(output))?;
    Ok(())
}

/// Runs a tool and returns its stdout. Its stderr goes straight to the user.
fn run(command: &mut Command) -> anyhow::Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} failed ({}), so nothing was written", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

/// The path that a tool prints, if there is something there.
fn reported_path(command: &mut Command) -> Option<PathBuf> {
    let path = PathBuf::from(String::from_utf8(command.output().ok()?.stdout).ok()?.trim_end());
    (path.is_absolute() && path.exists()).then_some(path)
}

/// Looks in the project's own folder of tools, if it has one, and then on the `PATH`.
fn find(program: &str, own_tools: Option<PathBuf>) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut places = own_tools.into_iter().chain(std::env::split_paths(&path)).map(|folder| folder.join(program));
    std::path::absolute(places.find(|file| file.is_file())?).ok()
}

fn debian_package(name: &'static str, packages: &str) -> Missing {
    let as_root = if rustix::process::geteuid().is_root() { "" } else { "sudo " };
    Missing { name, install: format!("{as_root}apt-get install {packages}") }
}
