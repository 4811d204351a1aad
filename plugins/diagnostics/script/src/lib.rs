//! Runs the sidecar's one command as a check. A plain WASI program is run by this too, as such a command.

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
        ending::judge(&output, self.exit_codes)
    }
}

export!(diagnostic: Script);

#[cfg(test)]
mod tests;
