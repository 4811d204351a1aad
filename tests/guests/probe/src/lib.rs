//! A diagnostic whose reason is whatever the host told it.

mod clocking;
mod computing;
mod counting;
mod lines;

use accelmon_sdk::compute::{self, Session};
use accelmon_sdk::diagnostic::{Description, Scope};
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, export, health, smi, state};
use std::fs;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Probe {
    ask: String,
    path: String,
    grants: Vec<String>,
    paths: Vec<String>,
    node: bool,
    level: Option<u8>,
}

impl Diagnostic for Probe {
    fn describe(&mut self) -> Result<Description> {
        let mut description = Description::new("Repeats what the host says");
        description.about.grants = self.grants.clone();
        description.about.paths = self.paths.clone();
        description.scope = if self.node { Scope::Node } else { Scope::Device };
        description.level = self.level.unwrap_or(1);
        description.expected_seconds =
            if ["open", "hold", "misuse", "clocks", "trace", "fresh", "mix-sessions"].contains(&&*self.ask) {
                60.0
            } else {
                0.0
            };
        Ok(description)
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        if let Some(ending) = self.ask.strip_prefix("lines") {
            return lines::report_matches(&self.path, ending);
        }
        let device = run.device();
        run.progress(0.5, "halfway");
        let with_session = |work: fn(&Session) -> compute::Result<String>| {
            Ok(compute::test(run, |session| work(session).map(Outcome::pass)))
        };
        Ok(Outcome::pass(match self.ask.as_str() {
            "device" => format!("{:?}", smi::describe_device(device)),
            "limits" => format!("{:?}", smi::limits(device)),
            "fans" => format!("{:?}", smi::fans(device)),
            "processes" => format!("{:?}", smi::processes(device)),
            "links" => format!("{:?}", smi::links(device)),
            "text" => format!("{:?}", smi::latest_text(device, "performance_level")),
            "absent" => format!("{:?}", smi::value(device, "no_such_field").map_err(|why| why.name())),
            "history" => format!("{:?}", smi::history(device, "power_limit", 60.0).values),
            "read" => fs::read_to_string(&self.path)?,
            "write" => fs::write(&self.path, "written").map(|()| "written".into())?,
            "count" => {
                let runs = state::get("runs")?.map_or(Ok(0), |runs| runs.parse::<u32>())? + 1;
                state::set("runs", &runs.to_string())?;
                format!("run {runs}")
            }
            "open" => return with_session(|session| Ok(session.describe().runtime)),
            "open-0" => compute::open(0)?.describe().runtime,
            "hold" => return with_session(computing::hold),
            "misuse" => return with_session(computing::misuse_memory),
            "mix-sessions" => computing::mix_sessions(&run.devices)?,
            "fresh" => fresh_power(device, &self.path)?,
            "blame" => return blame(run, self.path.parse()?),
            "misuse-kernels" => return with_session(computing::misuse_kernels),
            "clocks" => clocking::follow(device, &self.path)?,
            "trace" => counting::trace(device)?,
            "warn" => return Ok(Outcome::warn("planted \x1b[2Jwarning")),
            "skip" => return Ok(Outcome::skip("does not apply")),
            "panic" => panic!("planted panic"),
            _ => format!("devices {:?} at level {}", run.devices, run.level),
        }))
    }
}

/// Reads the power before and after asking for fresh readings, which it does once the file `gate` can be read.
fn fresh_power(device: u32, gate: &str) -> Result<String> {
    let before = smi::value(device, "power")?;
    println!("waiting at the gate");
    while fs::read(gate).is_err() {
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let unasked = smi::value(device, "power")?;
    health::refresh_readings()?;
    Ok(format!("{before} {unasked} {}", smi::value(device, "power")?))
}

fn blame(run: &Run, device: u32) -> Result<Outcome> {
    health::judge_device(device, Outcome::fail("the odd one").measured("oddness", 0.5, "ratio"), false)?;
    Ok(Outcome::pass(format!("compared {} devices", run.devices.len())))
}

export!(diagnostic: Probe);
