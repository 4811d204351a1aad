//! Runs the sidecar's one command as a check. A plain WASI program is run by this too, as such a command.

mod crash;
mod ending;
mod input;
mod performance_data;
mod report;

use accelmon_sdk::diagnostic::{Description, Scope};
use accelmon_sdk::log::{self, Level};
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, commands, export, health};
use ending::Convention;
use serde_json::{Map, Value};

/// Of each run's stderr.
const LOGGED_LINES: usize = 50;

#[derive(Default, serde::Deserialize)]
struct Script {
    #[serde(default)]
    exit_codes: Convention,
    /// The rest of `[config]` is the program's.
    #[serde(flatten)]
    config: Map<String, Value>,
    #[serde(skip)]
    command: String,
}

impl Diagnostic for Script {
    fn describe(&mut self) -> Result<Description> {
        self.refuse_misplaced_keys()?;
        let Ok([command]) = <[String; 1]>::try_from(commands::names()) else {
            return Err(
                "it needs one line under [commands], such as: check = [\"check-ib\", \"--ports\", \"8\"]".into()
            );
        };
        self.command = command;
        health::allow_either_scope();
        Ok(Description { scope: Scope::Node, ..Description::new("Runs a program of the site's as a check") })
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let output = commands::run(&self.command, &input::describe(run, &self.config)?)?;
        for line in String::from_utf8_lossy(&output.stderr).lines().filter(|line| !line.is_empty()).take(LOGGED_LINES) {
            log::write(Level::Warn, line);
        }
        Ok(ending::judge(run, &output, self.exit_codes))
    }
}

impl Script {
    /// Such a key would pass to the program unnoticed, and the check would be weaker than the operator believes.
    fn refuse_misplaced_keys(&self) -> Result<()> {
        for key in self.config.keys() {
            match key.trim().to_ascii_lowercase().replace('-', "_").as_str() {
                "exit_code" | "exit_codes" => return Err(format!("config.{key}: write exit_codes").into()),
                "every" | "drains" | "level" | "scope" => {
                    return Err(format!("config.{key}: it belongs at the top of the sidecar, above [config]").into());
                }
                _ => {}
            }
        }
        Ok(())
    }
}

export!(diagnostic: Script);

#[cfg(test)]
mod tests;
