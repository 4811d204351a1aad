//! Plugins in every language, built with the real toolchains outside the checkout.

mod collector;
mod commands;
mod compute;
mod examples;
mod fake_hosts;
mod faults;
mod interfaces;
mod loading;
mod templates;
mod tutorial;
mod watch;

use accelmon_harness::{Outcome, Site, repository, target_folder};
use std::path::Path;
use std::process::Command;

/// Adds the binary and what `scripts/install-test-tools` installs. Rust projects share their dependencies' build.
pub fn with_toolchains(command: &mut Command) -> &mut Command {
    let tools = repository().join("target/tools");
    let own = [
        accelmon_harness::binary().with_file_name(""),
        tools.join("venv/bin"),
        tools.join("npm/node_modules/.bin"),
        tools.join("go/bin"),
    ];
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

/// Builds a copy of an example into the site's plugin folder.
pub fn install_example(site: &Site, name: &str) {
    let example = repository().join("examples").join(name);
    Outcome::of(Command::new("cp").arg("-R").arg(example).arg(site.path(""))).expect(0, "");
    // One left by an earlier build in the checkout may be out of date.
    std::fs::remove_dir_all(site.path(name).join("sdk")).ok();
    build(site, name, "plugins");
}

/// Makes a project whose source is a file in `guests/`. Its extension may be another language's.
fn project_from(site: &Site, name: &str, kind: &str, language: &str, guest: &str) {
    new_project(site, name, kind, language);
    let extension = if language == "python" { "py" } else { language };
    copy_guest(site, guest, &format!("{name}/plugin.{extension}"));
}

fn copy_guest(site: &Site, guest: &str, destination: &str) {
    site.write(destination, std::fs::read(repository().join("tests/external/languages/guests").join(guest)).unwrap());
}

/// Runs a project's unit tests as its README says to, and requires that there are some.
#[track_caller]
fn unit_test(project: &Path, language: &str) {
    let (command, no_tests) = match language {
        "rust" => return cargo_test(project),
        "python" => ("python3 -m unittest", "Ran 0 tests"),
        "js" => ("node --test", "pass 0"),
        "ts" => ("npm test", "pass 0"),
        _ => panic!("{language} has no fake host"),
    };
    assert!(std::fs::read_to_string(project.join("README.md")).unwrap().contains(command));
    let mut shell = Command::new("sh");
    let ran = Outcome::of(with_toolchains(shell.args(["-c", command]).current_dir(project))).expect(0, "");
    assert!(!ran.stdout.contains(no_tests) && !ran.stderr.contains(no_tests), "{ran:?}");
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
