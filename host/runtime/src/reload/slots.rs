//! For each name: the version that takes calls, and how far its successor has got.

use super::recipe::BUILT_IN;
use crate::kinds::cycles;
use crate::kinds::diagnostic::Check;
use crate::load::built_ins::{BuiltIn, Start};
use crate::plugin::{Plugin, Profile};
use crate::{PluginList, PluginState, PluginStatus};
use accelmon_core::Moment;
use accelmon_core::text::printable;
use accelmon_core::toml_file::hide_urls;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Slots {
    slots: BTreeMap<String, Slot>,
    pub(super) folder_error: Option<String>,
    pub(super) scanned: bool,
    pub(super) stopped: bool,
    tickets: u64,
    installs: u64,
}

#[derive(Default)]
struct Slot {
    serving: Option<Arc<Plugin>>,
    /// Later plugins may read the fields of earlier ones.
    load_order: u64,
    /// Only the load that holds this ticket may change the slot.
    ticket: u64,
    candidate: Profile,
    progress: Progress,
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Progress {
    #[default]
    Loading,
    Loaded,
    Rejected(String),
    Disabled,
    Idle,
    Available,
    AwaitingVendor(String),
}

impl Slots {
    pub fn list(&self) -> PluginList {
        let plugins = self.slots.iter().map(|(name, slot)| slot.status(name)).collect();
        PluginList { plugins, folder_error: self.folder_error.clone() }
    }

    pub fn serving(&self, name: &str) -> Result<Arc<Plugin>, Option<String>> {
        let slot = self.slots.get(name).ok_or(None)?;
        slot.serving.clone().ok_or_else(|| match &slot.progress {
            Progress::Rejected(why) => Some(format!("it is not loaded: {why}")),
            Progress::Disabled => Some(format!("it is disabled in {name}.toml")),
            Progress::Available => None,
            Progress::AwaitingVendor(vendor) => Some(format!("it is for {vendor} devices, and this node has none")),
            _ => Some("it is still compiling".into()),
        })
    }

    /// The health checks, with every plugin that is not loaded and may be one.
    pub fn checks(&self) -> Vec<Check> {
        let check = |(name, slot): (&String, &Slot)| Check::new(name, slot.serving.as_deref(), slot.check_problem());
        self.slots.iter().filter_map(check).collect()
    }

    pub fn serving_in_load_order(&self) -> Vec<Arc<Plugin>> {
        let mut slots: Vec<_> = self.slots.values().collect();
        slots.sort_by_key(|slot| slot.load_order);
        slots.into_iter().filter_map(|slot| slot.serving.clone()).collect()
    }

    pub fn is_settled(&self, all: bool) -> bool {
        let awaited = |slot: &&Slot| all || slot.candidate.source == BUILT_IN;
        self.scanned && self.slots.values().filter(awaited).all(|slot| slot.progress != Progress::Loading)
    }

    pub(super) fn installs(&self) -> u64 {
        self.installs
    }

    pub fn stop(&mut self) {
        self.stopped = true;
        self.slots.clear();
    }

    /// Begins a new attempt at a name, which voids any earlier one.
    pub(super) fn begin(&mut self, name: &str, source: &str, is_check: Option<bool>) -> u64 {
        self.tickets += 1;
        let slot = self.slots.entry(name.into()).or_default();
        slot.ticket = self.tickets;
        slot.candidate = Profile::new(source);
        slot.progress = Progress::Loading;
        slot.candidate.is_check = is_check;
        self.tickets
    }

    fn held(&mut self, name: &str, ticket: u64) -> Option<&mut Slot> {
        self.slots.get_mut(name).filter(|slot| slot.ticket == ticket)
    }

    pub(super) fn reject(&mut self, name: &str, ticket: u64, candidate: &Profile, why: String) {
        let Some(slot) = self.held(name, ticket) else { return };
        let why = hide_urls(&why);
        if slot.progress != Progress::Rejected(why.clone()) {
            tracing::warn!("plugin {} is not loaded: {}", printable(name), printable(&why));
        }
        slot.candidate = candidate.clone();
        slot.progress = Progress::Rejected(why);
    }

    /// Swaps a started plugin in. Calls in flight finish on the version that they began with.
    pub(super) fn install(
        &mut self,
        name: &str,
        ticket: u64,
        plugin: Plugin,
        since: Moment,
        progress: Progress,
    ) -> anyhow::Result<()> {
        // Those that are not loaded count too, or each member of a new cycle would only say that its input is missing.
        let others = self.slots.iter().filter(|(other, _)| *other != name).map(|(other, slot)| {
            (other.as_str(), &slot.serving.as_ref().map_or(&slot.candidate, |plugin| &plugin.profile).flow)
        });
        cycles::refuse(name, &plugin.profile.flow, others)?;
        let order = self.installs + 1;
        let Some(slot) = self.held(name, ticket) else { return Ok(()) };
        let plugin = Arc::new(plugin);
        if let Some(sink) = plugin.sink() {
            sink.connect(&plugin.program.sandbox, since)?;
        }
        match plugin.derivation() {
            Some(derivation) => derivation.publish(&plugin.program.sandbox)?,
            None => slot.withdraw_fields(name),
        }
        slot.serving.iter().for_each(|old| old.retire());
        plugin.clone().schedule();
        if plugin.profile.source != BUILT_IN || slot.load_order > 0 {
            tracing::info!("plugin {name} is loaded from {}", printable(&plugin.profile.source));
        }
        slot.serving = Some(plugin);
        slot.progress = progress;
        slot.load_order = order;
        self.installs = order;
        Ok(())
    }

    pub(super) fn disable(&mut self, name: &str, ticket: u64) {
        if let Some(slot) = self.held(name, ticket) {
            slot.unload(name);
            slot.progress = Progress::Disabled;
        }
    }

    /// Puts a built-in without a sidecar back to waiting.
    pub(super) fn put_to_sleep(&mut self, name: &str, ticket: u64, built_in: &BuiltIn) {
        if let Some(slot) = self.held(name, ticket) {
            slot.unload(name);
            slot.candidate = Profile::of_preset(BUILT_IN, built_in);
            slot.progress = match &built_in.preset.start {
                Start::OnDemand => Progress::Idle,
                Start::WithVendor(vendor) => Progress::AwaitingVendor(vendor.clone()),
                _ => Progress::Available,
            };
        }
    }

    /// Returns whether it was idle.
    pub fn awaken(&mut self, name: &str) -> bool {
        let idle = self.slots.get_mut(name).filter(|slot| slot.progress == Progress::Idle);
        idle.map(|slot| slot.progress = Progress::Loading).is_some()
    }

    pub(super) fn awaken_for_vendors(&mut self, is_present: impl Fn(&str) -> bool) {
        for slot in self.slots.values_mut() {
            if matches!(&slot.progress, Progress::AwaitingVendor(vendor) if is_present(vendor)) {
                slot.progress = Progress::Loading;
            }
        }
    }

    pub fn is_built_in_loading(&self, name: &str) -> bool {
        self.slots.get(name).is_some_and(|slot| slot.progress == Progress::Loading && slot.candidate.source == BUILT_IN)
    }

    pub(super) fn remove(&mut self, name: &str) {
        if let Some(mut slot) = self.slots.remove(name) {
            slot.unload(name);
            tracing::info!("plugin {} is removed", printable(name));
        }
    }
}

impl Slot {
    /// Why the check in the folder is not the one that runs. `None` if it is, or if this is known to be no check.
    fn check_problem(&self) -> Option<String> {
        let was_check = self.serving.as_ref().and_then(|plugin| plugin.profile.is_check);
        let may_be_check = was_check == Some(true) || self.candidate.is_check.or(was_check) != Some(false);
        let is_fallback = self.serving.as_ref().is_some_and(|plugin| plugin.program.sandbox.is_fallback);
        match &self.progress {
            Progress::Rejected(why) if may_be_check => Some(format!("it is not loaded: {why}")),
            Progress::Loading if may_be_check && (self.serving.is_none() || is_fallback) => {
                Some("it is still loading".into())
            }
            _ => None,
        }
    }

    fn withdraw_fields(&self, name: &str) {
        if let Some(plugin) = self.serving.as_ref().filter(|plugin| plugin.derivation().is_some()) {
            // Withdrawing fields cannot clash with anything.
            plugin.program.sandbox.shared.node.define_fields(name, Vec::new()).ok();
        }
    }

    fn unload(&mut self, name: &str) {
        self.withdraw_fields(name);
        self.serving.take().inspect(|plugin| plugin.retire());
    }

    fn status(&self, name: &str) -> PluginStatus {
        let mut status = PluginStatus { name: name.into(), serving: self.serving.is_some(), ..PluginStatus::default() };
        match &self.serving {
            Some(plugin) => plugin.describe(&mut status),
            None => self.candidate.describe(&mut status),
        }
        status.state = match &self.progress {
            Progress::Loading => PluginState::Compiling,
            Progress::Disabled => PluginState::Disabled,
            Progress::Idle => PluginState::Idle,
            Progress::Available | Progress::AwaitingVendor(_) => PluginState::Available,
            Progress::Loaded
                if status.call_error.is_some() || status.delivery.as_ref().is_some_and(|sink| sink.failing) =>
            {
                PluginState::Failing
            }
            Progress::Loaded => PluginState::Running,
            Progress::Rejected(why) => {
                status.load_error = Some(why.clone());
                PluginState::Rejected
            }
        };
        status
    }
}
