//! tsc, which checks the types and writes JavaScript for that language's toolchain.

use super::{Missing, find, js, run};
use std::path::{Path, PathBuf};
use std::process::Command;

const VERSION: &str = "5.9.3";
/// It lies inside the project, so that imports find `node_modules`.
const JAVASCRIPT_FOLDER: &str = ".build";

pub fn missing(folder: &Path) -> Vec<Missing> {
    let mut missing = js::missing(folder);
    if tool(folder).is_none() {
        missing.push(js::npm_package(folder, "typescript", VERSION));
    }
    missing
}

pub fn build(folder: &Path, world: &str, output: &Path) -> anyhow::Result<()> {
    let mut tsc = Command::new(tool(folder).unwrap_or("tsc".into()));
    tsc.args(["--project", "tsconfig.build.json", "--outDir", JAVASCRIPT_FOLDER]);
    // It prints its errors on stdout.
    run(tsc.current_dir(folder).stdout(std::io::stderr()))?;
    js::build(folder, world, &format!("{JAVASCRIPT_FOLDER}/plugin.js"), output)
}

fn tool(folder: &Path) -> Option<PathBuf> {
    find("tsc", Some(folder.join("node_modules/.bin")))
}
