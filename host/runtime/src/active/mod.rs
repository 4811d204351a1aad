//! What every interface that works on a device goes through: the grant, the run's own devices, and the gate.

mod profiler;
mod worker;

pub use profiler::Profiler;
pub use worker::{ClaimedWorker, Stopped};

use crate::sandbox::Guest;
use crate::settings::Grant;
use accelmon_core::DeviceIndex;
use accelmon_core::gate::Gate;
use accelmon_core::leases::Leases;
use accelmon_core::units;
use accelmon_protocols::compute::Provider;
use bytesize::ByteSize;
use serde::Deserialize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// What plugins need in order to load a device.
pub struct Access {
    pub gate: Arc<Gate>,
    pub compute: Arc<dyn Provider>,
    pub leases: Arc<Leases>,
    pub settings: ActiveSettings,
}

/// `[diagnostics]` in the main config.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ActiveSettings {
    /// For the tests of all devices together. `None` for a part of what is available.
    #[serde(deserialize_with = "units::size")]
    pub host_memory: Option<ByteSize>,
    /// A worker that takes longer over one call is held to be hung.
    #[serde(deserialize_with = "units::duration")]
    pub call_timeout: Duration,
    pub locks: Option<PathBuf>,
}

impl Default for ActiveSettings {
    fn default() -> Self {
        Self { host_memory: None, call_timeout: Duration::from_secs(30), locks: None }
    }
}

/// What the run in progress allows. Outside a run it has no devices.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub devices: Vec<u32>,
    /// The operator has overridden the busy rule.
    pub force: bool,
    pub config: Option<String>,
}

impl Guest {
    /// Every function of a granted interface that needs no resource calls this first.
    pub fn require(&self, grant: Grant) -> Result<(), String> {
        let name = &self.sandbox.name;
        // A policy that was written before `kernel-log` existed must not blind the built-in checks.
        if grant.loads_devices() && !self.sandbox.shared.settings.policy.grants.contains(&grant) {
            return Err(format!("{grant} is not among the grants in [plugin_policy] of the main config"));
        }
        match self.sandbox.grants.get() {
            Some(grants) if grants.contains(&grant) => Ok(()),
            Some(_) => Err(format!("it lacks a grant; put this at the top of {name}.toml: grants = [\"{grant}\"]")),
            None => Err(format!("{grant} cannot be used while the plugin loads")),
        }
    }

    pub fn require_device(&self, grant: Grant, device: u32) -> Result<(), String> {
        self.require(grant).and_then(|()| match self.terms.devices.contains(&device) {
            true => Ok(()),
            false => Err(format!("device {device} is not one that this run was asked to test")),
        })
    }

    /// Claims one of the run's devices, and starts a fresh worker for it.
    pub fn claim(
        &self,
        grant: Grant,
        device: u32,
        role: &'static str,
    ) -> impl Future<Output = Result<ClaimedWorker, Stopped>> + use<> {
        let allowed = self.require_device(grant, device);
        let shared = self.sandbox.shared.clone();
        let force = self.terms.force;
        async move {
            allowed.map_err(Stopped::Denied)?;
            ClaimedWorker::start(&shared.access, DeviceIndex(device), force, role).await
        }
    }
}
