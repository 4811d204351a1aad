//! The commands of `docs/plugin-tutorial.md`.

use super::with_toolchains;
use accelmon_harness::{Outcome, Site, repository};
use std::fs;
use std::process::Command;

/// Runs shell commands in the site, and stops at the first that fails. Its background jobs end with it.
pub fn run_script(site: &Site, script: &str) -> Outcome {
    let mut shell = Command::new("timeout");
    shell.args(["900", "bash", "-euxc", &format!("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{script}")]);
    for (variable, value) in site.command(&[]).get_envs() {
        match value {
            Some(value) => shell.env(variable, value),
            None => shell.env_remove(variable),
        };
    }
    Outcome::of(with_toolchains(shell.current_dir(site.path(""))))
}

#[test]
fn its_commands_run_and_print_what_it_shows() {
    let page = fs::read_to_string(repository().join("docs/plugin-tutorial.md")).unwrap();
    let blocks = |tag| page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(tag));
    let ran = run_script(&Site::new(), &blocks("sh\n").collect::<String>()).expect(0, "");
    let shown: Vec<_> = blocks("text\n").flat_map(str::lines).collect();
    assert!(!shown.is_empty());
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for line in shown {
        assert!(squeeze(&ran.stdout).contains(&squeeze(line)), "{line:?} is not in:\n{}", ran.stdout);
    }
}
