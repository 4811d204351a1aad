//! A diagnostic whose reason is whatever the host told it.

mod clocking;
mod computing;
mod counting;
mod lines;

use accelmon_sdk::compute::{self, Session};
use accelmon_sdk::diagnostic::{Description, Scope};
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, export, smi, state};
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
            if ["open", "hold", "misuse", "clocks", "trace"].contains(&&*self.ask) { 60.0 } else { 0.0 };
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

export!(diagnostic: Probe);
