//! Steers the guest `reacher`, and installs the programs that it runs.

use crate::{Outcome, Site};
use serde_json::Value;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

impl Site {
    /// Writes an executable file. `cp` does the writing, since a file that a fork of ours holds open cannot be run.
    pub fn write_program(&self, relative: &str, contents: &str) {
        let draft = format!("{relative}.draft");
        self.write(&draft, contents);
        Outcome::of(Command::new("cp").arg(self.path(&draft)).arg(self.path(relative))).expect(0, "");
        fs::remove_file(self.path(draft)).unwrap();
        fs::set_permissions(self.path(relative), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Puts a shell script in the commands folder.
    pub fn write_script(&self, name: &str, lines: &str) {
        self.write_program(&format!("commands/{name}"), &format!("#!/bin/sh\n{lines}\n"));
    }

    /// The client that has the daemon's plugin of this name make an attempt.
    pub fn attempt_command(&self, plugin: &str, attempt: &Value) -> Command {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let file = format!("attempt-{}.json", COUNT.fetch_add(1, Ordering::Relaxed));
        self.write(&file, attempt.to_string());
        self.command(&["diag", "--json", "--test", plugin, "--test-config", &file])
    }

    /// What the host answered to an attempt.
    #[track_caller]
    pub fn attempt(&self, plugin: &str, attempt: Value) -> Value {
        let report = Outcome::of(&mut self.attempt_command(plugin, &attempt)).expect(0, "").json();
        serde_json::from_str(report["results"][0]["reason"].as_str().unwrap()).unwrap()
    }

    /// Asserts that an attempt is refused for this cause, and returns the whole error.
    #[track_caller]
    pub fn assert_refused(&self, plugin: &str, attempt: Value, cause: &str) -> String {
        let answer = self.attempt(plugin, attempt.clone());
        let error = answer["error"].as_str().unwrap_or_default();
        assert!(error.contains(cause), "expected {cause:?} for {attempt}, got {answer}");
        error.into()
    }
}
