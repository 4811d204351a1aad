//! No other process holds the device.

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, Verdict, export, health, smi};

const MAX_NAMED: usize = 16;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ComputeProcess {
    /// Makes a process a failure and not an error. That suits an epilog, where any process is a leftover.
    fail: bool,
}

impl Diagnostic for ComputeProcess {
    fn describe(&mut self) -> Result<Description> {
        Ok(Description::new("No other process holds the device"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        if let Some(skip) = health::skip_unless_up(run.device()) {
            return Ok(skip);
        }
        let processes = match smi::processes(run.device()) {
            Ok(processes) => processes,
            Err(why) => {
                return Ok(Outcome::new(Verdict::Error, format!("processes cannot be listed ({})", why.name())));
            }
        };
        let mut named: Vec<_> = processes.iter().take(MAX_NAMED).map(describe).collect();
        if processes.len() > MAX_NAMED {
            named.push(format!("and {} more", processes.len() - MAX_NAMED));
        }
        let outcome = if processes.is_empty() {
            Outcome::pass("no process holds the device")
        } else {
            let verdict = if self.fail { Verdict::Fail } else { Verdict::Error };
            Outcome::new(verdict, format!("the device is held by process {}", named.join(", ")))
                .action("wait for them, or end those that are left over")
        };
        Ok(outcome.measured("processes", processes.len() as f64, ""))
    }
}

fn describe(process: &smi::Process) -> String {
    let memory = process.memory.map(|bytes| format!("{} MiB", bytes as u64 >> 20));
    let details: Vec<_> = [process.name.clone(), process.user.clone(), memory].into_iter().flatten().collect();
    if details.is_empty() { process.pid.to_string() } else { format!("{} ({})", process.pid, details.join(", ")) }
}

export!(diagnostic: ComputeProcess);
