//! What a plugin is allowed to do: its grants, and what the run in progress adds to them.

use crate::policy::Grant;
use std::sync::OnceLock;

/// The grants of one version of a plugin.
pub struct Grants {
    plugin: String,
    allowed_by_policy: Vec<Grant>,
    /// Set once the plugin has loaded.
    held: OnceLock<Vec<Grant>>,
}

/// What the run in progress allows. Outside a run it has no devices.
#[derive(Clone, Debug, Default)]
pub struct RunPermissions {
    pub devices: Vec<u32>,
    /// The operator has overridden the busy rule.
    pub force: bool,
    /// Its own verdict is the node's, so it may give others to its devices.
    pub is_about_node: bool,
}

impl Grants {
    pub fn new(plugin: &str, allowed_by_policy: &[Grant]) -> Self {
        Self { plugin: plugin.into(), allowed_by_policy: allowed_by_policy.into(), held: OnceLock::new() }
    }

    pub fn set(&self, grants: Vec<Grant>) {
        self.held.get_or_init(|| grants);
    }

    pub fn has(&self, grant: Grant) -> bool {
        self.held.get().is_some_and(|held| held.contains(&grant))
    }

    pub fn can_load_devices(&self) -> bool {
        self.held.get().is_some_and(|held| held.iter().any(|grant| grant.loads_devices()))
    }

    /// Every function of a granted interface that needs no resource calls this first.
    pub fn require(&self, grant: Grant) -> Result<(), String> {
        // The policy is not asked about `kernel-log`, since one that omits it would blind the built-in checks.
        if grant.loads_devices() && !self.allowed_by_policy.contains(&grant) {
            return Err(format!("{grant} is not among the grants in [plugin_policy] of the main config"));
        }
        let plugin = &self.plugin;
        match self.held.get() {
            Some(held) if held.contains(&grant) => Ok(()),
            Some(_) => Err(format!("it lacks a grant; put this at the top of {plugin}.toml: grants = [\"{grant}\"]")),
            None => Err(format!("{grant} cannot be used while the plugin loads")),
        }
    }
}

impl RunPermissions {
    pub fn require_device(&self, device: u32) -> Result<(), String> {
        if !self.devices.contains(&device) {
            return Err(format!("device {device} is not one that this run was asked to test"));
        }
        Ok(())
    }
}
