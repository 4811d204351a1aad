//! The plugins at one moment. The reloader publishes a new registry after each change, and nobody changes an old one.

use crate::kinds::derivation::Derivation;
use crate::kinds::diagnostic::Diagnostic;
use crate::kinds::sink::Sink;
use crate::plugin::Plugin;
use crate::status::{ListedPlugin, LoadState, PluginListing};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Default)]
pub struct Registry {
    pub listing: Arc<PluginListing>,
    /// The version of each name that takes calls.
    pub serving: BTreeMap<String, Plugin>,
    /// Each comes after those whose fields it reads.
    pub derivations: Vec<Arc<Derivation>>,
    /// The names whose built-in is being loaded.
    pub loading_built_ins: BTreeSet<String>,
    /// The folder has been read, and every built-in has loaded or failed to.
    pub built_ins_are_settled: bool,
    /// The same for every plugin.
    pub all_are_settled: bool,
}

pub enum NotServing {
    Unknown,
    /// The plugin exists, and this says why no version of it takes calls.
    Because(String),
}

impl Registry {
    pub fn find(&self, name: &str) -> Result<&Plugin, NotServing> {
        if let Some(plugin) = self.serving.get(name) {
            return Ok(plugin);
        }
        Err(NotServing::Because(match &self.listed(name).ok_or(NotServing::Unknown)?.state {
            LoadState::AwaitingSidecar => return Err(NotServing::Unknown),
            LoadState::Rejected(why) => format!("it is not loaded: {why}"),
            LoadState::Disabled => format!("it is disabled in {name}.toml"),
            LoadState::AwaitingVendor(vendor) => format!("it is for {vendor} devices, and this node has none"),
            LoadState::Loading | LoadState::Loaded | LoadState::AwaitingUse => "it is still compiling".into(),
        }))
    }

    pub fn is_awaiting_use(&self, name: &str) -> bool {
        self.listed(name).is_some_and(|plugin| plugin.state == LoadState::AwaitingUse)
    }

    pub fn diagnostics(&self) -> impl Iterator<Item = &Arc<Diagnostic>> {
        self.serving.values().filter_map(Plugin::as_diagnostic)
    }

    pub fn health_checks(&self) -> impl Iterator<Item = &Arc<Diagnostic>> {
        self.diagnostics().filter(|diagnostic| diagnostic.is_scheduled())
    }

    pub fn sinks(&self) -> impl Iterator<Item = &Arc<Sink>> {
        self.serving.values().filter_map(Plugin::as_sink)
    }

    pub fn listed(&self, name: &str) -> Option<&ListedPlugin> {
        self.listing.plugins.iter().find(|plugin| plugin.name == name)
    }
}
