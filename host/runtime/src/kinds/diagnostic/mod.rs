//! Diagnostics: what they declare, and what each run is given.

mod runner;
mod scheduled;

pub use runner::{Runner, RunnerOptions};

use crate::bindings::diagnostic::{Description, Scope};
use crate::interfaces::health::Declared;
use crate::load::sidecar::{CheckScope, Sidecar};
use crate::policy::Grant;
use crate::sandbox::{Program, Sandbox};
use accelmon_core::DeviceIndex;
use anyhow::{bail, ensure};
use std::time::Duration;

const MIN_PERIOD: Duration = Duration::from_secs(1);

pub struct Diagnostic {
    program: Program,
    scope: Scope,
    pub level: u8,
    expected: Duration,
    /// Set for a health check.
    every: Option<Duration>,
    checks_node_too: bool,
    watches_devices: bool,
    rounds: scheduled::CheckRounds,
}

/// The devices of one run.
pub struct Target {
    /// `None` for the node.
    pub device: Option<DeviceIndex>,
    devices: Vec<u32>,
}

impl Diagnostic {
    pub fn new(program: Program, description: &Description, declared: &Declared) -> anyhow::Result<Self> {
        ensure!(description.level <= 3, "it declares level {}; levels are 0 to 3", description.level);
        let Ok(expected) = Duration::try_from_secs_f64(description.expected_seconds) else {
            bail!("it expects to take {} seconds", description.expected_seconds);
        };
        let declared_period =
            declared.every_seconds.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default());
        let every = program.sandbox.sidecar.every.or(declared_period);
        ensure!(every.is_none_or(|every| every >= MIN_PERIOD), "a health check's shortest period is {MIN_PERIOD:?}");
        Ok(Self {
            scope: choose_scope(description.scope, declared, &program.sandbox.sidecar)?,
            level: program.sandbox.sidecar.level.unwrap_or(description.level),
            program,
            expected,
            every,
            checks_node_too: declared.checks_node_too,
            watches_devices: declared.watches_devices,
            rounds: Default::default(),
        })
    }

    pub fn sandbox(&self) -> &Sandbox {
        &self.program.sandbox
    }

    pub fn details(&self, drains: bool) -> Vec<(String, String)> {
        let scope = if self.scope == Scope::Node { "the node" } else { "each device" };
        let mut details = vec![("scope".into(), scope.into()), ("level".into(), self.level.to_string())];
        if let Some(every) = self.every {
            details.push(("every".into(), humantime::format_duration(every).to_string()));
            details.push(("drains".into(), if drains { "yes" } else { "no" }.into()));
        }
        details
    }

    pub fn is_scheduled(&self) -> bool {
        self.every.is_some()
    }

    pub fn reads_lines(&self) -> bool {
        self.sandbox().grants.has(Grant::KernelLog)
    }

    /// Gives back the memory of its code, which is read from the cache's file again at the next run.
    pub fn page_out(&self) {
        accelmon_worker::page_out(self.program.code.component().image_range());
    }

    pub fn targets(&self, devices: &[DeviceIndex]) -> Vec<Target> {
        match self.scope {
            Scope::Node => vec![Target { device: None, devices: devices.iter().map(|device| device.0).collect() }],
            Scope::Device => {
                let each = devices.iter().map(|&device| Target { device: Some(device), devices: vec![device.0] });
                let node = self.checks_node_too.then(|| Target { device: None, devices: Vec::new() });
                each.chain(node).collect()
            }
        }
    }
}

/// A plugin that is written for one device would pass the whole node after a look at the first.
fn choose_scope(own: Scope, declared: &Declared, sidecar: &Sidecar) -> anyhow::Result<Scope> {
    let wanted = match sidecar.scope {
        None => own,
        Some(CheckScope::Device) => Scope::Device,
        Some(CheckScope::Node) => Scope::Node,
    };
    ensure!(
        wanted == own || declared.allows_either_scope,
        "scope: this plugin works only with the scope that it declares"
    );
    Ok(wanted)
}
