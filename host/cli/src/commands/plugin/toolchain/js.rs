//! componentize-qjs, from the project's `node_modules` or the `PATH`.

use super::{Missing, debian_package, find};
use crate::commands::plugin::project::shell_word;
use std::path::{Path, PathBuf};
use std::process::Command;

const TOOL: &str = "componentize-qjs";
const VERSION: &str = "0.4.5";

pub fn missing(folder: &Path) -> Vec<Missing> {
    let has_tool = tool(folder).is_some();
    let has = |program| find(program, None).is_some();
    let install = format!("npm install --prefix {} --save-dev --save-exact {TOOL}@{VERSION}", shell_word(folder));
    let node = (!has("node") || !has_tool && !has("npm")).then(|| debian_package("Node.js", "nodejs npm"));
    node.into_iter().chain((!has_tool).then_some(Missing { name: TOOL, install })).collect()
}

pub fn command(folder: &Path, world: &str, source: &str) -> Command {
    let mut command = Command::new(tool(folder).unwrap_or(TOOL.into()));
    command.args(["--wit", "sdk/wit", "--world", world, "--js", source, "--sync"]);
    command
}

fn tool(folder: &Path) -> Option<PathBuf> {
    find(TOOL, Some(folder.join("node_modules/.bin")))
}
