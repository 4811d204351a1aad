//! componentize-qjs, from the project's `node_modules` or the `PATH`.

use super::{Missing, debian_package, find, run_to};
use crate::commands::plugin::project::shell_word;
use std::path::{Path, PathBuf};
use std::process::Command;

const TOOL: &str = "componentize-qjs";
const VERSION: &str = "0.4.5";

pub fn missing(folder: &Path) -> Vec<Missing> {
    let mut missing = Vec::new();
    let has_tool = tool(folder).is_some();
    let needs_npm = !has_tool && find("npm", None).is_none();
    if needs_npm || find("node", None).is_none() {
        missing.push(debian_package("Node.js", "nodejs npm"));
    }
    if !has_tool {
        missing.push(npm_package(folder, TOOL, VERSION));
    }
    missing
}

pub fn npm_package(folder: &Path, name: &'static str, version: &str) -> Missing {
    let install = format!("npm install --prefix {} --save-dev --save-exact {name}@{version}", shell_word(folder));
    Missing { name, install }
}

pub fn build(folder: &Path, world: &str, source: &str, output: &Path) -> anyhow::Result<()> {
    let mut command = Command::new(tool(folder).unwrap_or(TOOL.into()));
    run_to(command.args(["--wit", "sdk/wit", "--world", world, "--js", source, "--sync"]), folder, output)
}

fn tool(folder: &Path) -> Option<PathBuf> {
    find(TOOL, Some(folder.join("node_modules/.bin")))
}
