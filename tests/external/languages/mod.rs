//! Plugins in Rust, C, Python and JavaScript, built with the real toolchains outside the checkout.

mod commands;
mod compute;
mod examples;
mod faults;
mod loading;
mod templates;
mod tutorial;

use accelmon_harness::{Outcome, Site, repository, target_folder};
use std::path::Path;
use std::process::Command;

/// Adds the binary and what `scripts/install-test-tools` installs. Rust projects share their dependencies' build.
fn with_toolchains(command: &mut Command) -> &mut Command {
    let tools = repository().join("target/tools");
    let own =
        [accelmon_harness::binary().with_file_name(""), tools.join("venv/bin"), tools.join("npm/node_modules/.bin")];
    let path = std::env::var_os("PATH").unwrap();
    command.env("PATH", std::env::join_paths(own.into_iter().chain(std::env::split_paths(&path))).unwrap());
    command.env("CARGO_TARGET_DIR", target_folder().join("plugin-projects")).env_remove("RUSTFLAGS")
}

fn run(site: &Site, arguments: &[&str]) -> Outcome {
    Outcome::of(with_toolchains(&mut site.command(arguments)))
}

fn new_project(site: &Site, name: &str, kind: &str, language: &str) {
    run(site, &["plugin", "new", name, "--kind", kind, "--lang", language]).expect(0, "accelmon plugin build");
}

/// Builds a project with no warning. `out` is a file or folder in the site.
#[track_caller]
fn build(site: &Site, project: &str, out: &str) {
    let built = run(site, &["plugin", "build", project, "--out", out]).expect(0, "Built");
    assert!(!built.stderr.contains("warning"), "{}", built.stderr);
}

/// `plugin test` or `plugin check`, sharing the daemon's compiled code.
fn try_out(site: &Site, command: &str, file: &str, flags: &[&str]) -> Outcome {
    site.run(&[&["plugin", command, file, "--state", "state"], flags].concat())
}

#[track_caller]
fn cargo_test(project: &Path) {
    let mut cargo = Command::new("cargo");
    Outcome::of(with_toolchains(cargo.arg("test").current_dir(project))).expect(0, "1 passed");
}
