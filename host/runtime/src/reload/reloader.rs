//! The one task that decides which version of each plugin takes calls.

use super::loader::{LoadOutcome, LoadStep, Loader};
use super::publisher::Publisher;
use super::recipe::Recipe;
use super::scanner::{Change, Desired, Scan};
use super::slot::{Failure, LoadReason, LoadTask, Serving, Slot, SlotWork};
use crate::flow;
use crate::kinds::sink::PushStates;
use crate::load::built_ins::Start;
use crate::plugin::Plugin;
use crate::sandbox::Environment;
use crate::settings::PluginSource;
use crate::status::{LoadState, Origin, Profile};
use accelmon_core::Moment;
use accelmon_core::text::printable;
use accelmon_core::toml_file::hide_urls;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use tokio::sync::mpsc;
use tokio::task::{Id, JoinError, JoinSet};
use tracing::Level;

pub enum ReloaderMessage {
    Scanned(Scan),
    /// Somebody wants a built-in that waits for its first use.
    Wanted(String),
}

pub struct Reloader {
    environment: Arc<Environment>,
    loader: Arc<Loader>,
    publisher: Publisher,
    /// A slot is taken out while it is changed, so that the others can be consulted.
    slots: BTreeMap<String, Slot>,
    loads: JoinSet<LoadOutcome>,
    push_states: PushStates,
    folder_error: Option<String>,
    has_scanned: bool,
    /// Rises whenever derived fields come or go.
    fields_revision: u64,
}

impl Reloader {
    pub fn new(environment: Arc<Environment>, publisher: Publisher) -> anyhow::Result<Self> {
        Ok(Self {
            loader: Arc::new(Loader::new(environment.clone())?),
            environment,
            publisher,
            slots: BTreeMap::new(),
            loads: JoinSet::new(),
            push_states: PushStates::default(),
            folder_error: None,
            has_scanned: false,
            fields_revision: 0,
        })
    }

    pub async fn run(mut self, mut messages: mpsc::Receiver<ReloaderMessage>) {
        let clock = self.environment.clock().clone();
        loop {
            let next_retry = self.slots.values().filter_map(Slot::retry_due).min();
            tokio::select! {
                Some(message) = messages.recv() => match message {
                    ReloaderMessage::Scanned(scan) => self.apply_scan(scan),
                    ReloaderMessage::Wanted(name) => self.start_wanted(&name),
                },
                Some(finished) = self.loads.join_next_with_id() => self.finish_load(finished),
                () = clock.sleep_until(next_retry.unwrap_or(Moment::NEVER)) => {}
            }
            self.advance_all();
            self.publisher.publish(&self.slots, self.folder_error.clone(), self.has_scanned);
        }
    }

    fn change_slot(&mut self, name: &str, change: impl FnOnce(&mut Self, &mut Slot)) {
        if let Some((name, mut slot)) = self.slots.remove_entry(name) {
            change(self, &mut slot);
            self.slots.insert(name, slot);
        }
    }

    fn apply_scan(&mut self, scan: Scan) {
        match scan {
            Ok(changes) => {
                self.folder_error = None;
                let changed: BTreeSet<_> = changes.iter().map(|(name, _)| name.clone()).collect();
                for (name, change) in changes {
                    self.apply_change(name, change);
                }
                if !changed.is_empty() {
                    self.forget_departed(&changed);
                }
            }
            Err(error) => {
                if self.folder_error.as_ref() != Some(&error) {
                    tracing::error!("{error}; plugins stay as they are");
                }
                self.folder_error = Some(error);
            }
        }
        self.has_scanned = true;
    }

    fn apply_change(&mut self, name: String, change: Change) {
        let earlier = self.slots.remove(&name);
        let Change::Updated { origin, hints, desired } = change else {
            if let Some(mut slot) = earlier {
                self.unload(&mut slot);
                tracing::info!("plugin {} is removed", printable(&name));
            }
            return;
        };
        let since = if self.has_scanned { self.environment.clock().now() } else { Moment::DAWN };
        let candidate = match &desired {
            Desired::Load(recipe) => recipe.profile(),
            Desired::Disable => Profile::new(origin),
            // A slip in the sidecar of a check that drains must not put a failed node back in service.
            Desired::Invalid(_) => Profile { drains: hints.drains, ..Profile::new(origin) },
        };
        let mut slot = Slot::new(candidate, hints, since, earlier);
        match desired {
            Desired::Load(recipe) => match recipe.deferred.clone() {
                None => self.start_load(
                    &name,
                    &mut slot,
                    LoadStep::Compile { recipe, is_fallback: false },
                    LoadReason::Change,
                ),
                Some(built_in) => {
                    self.unload(&mut slot);
                    slot.candidate = Arc::new(recipe.profile().with_preset(&built_in));
                    slot.state = match &built_in.preset.start {
                        Start::OnDemand => LoadState::AwaitingUse,
                        Start::WithVendor(vendor) => LoadState::AwaitingVendor(vendor.clone()),
                        Start::WithSidecar | Start::Always => LoadState::AwaitingSidecar,
                    };
                    slot.work = SlotWork::Deferred(recipe);
                }
            },
            Desired::Disable => {
                self.unload(&mut slot);
                slot.state = LoadState::Disabled;
            }
            Desired::Invalid(why) => slot.work = SlotWork::Failed(Failure { why, retry: None }),
        }
        self.slots.insert(name, slot);
    }

    /// Lets go of what was kept for plugins that are now removed or disabled.
    fn forget_departed(&self, changed: &BTreeSet<String>) {
        let services = &self.environment.services;
        let is_enabled = |name: &str| self.slots.get(name).is_some_and(|slot| slot.state != LoadState::Disabled);
        // Not every incident is a plugin's, so after the start only the names that have changed are looked at.
        let has_left = |name: &str| !is_enabled(name) && (!self.has_scanned || changed.contains(name));
        services.health.incidents.abandon(|incident| has_left(&incident.check));
        services.health.events.keep_readers(|name| self.slots.contains_key(name));
        services.saved.keep_plugin_values(|name| self.slots.contains_key(name));
        services.saved.set_installed_sinks(|name| self.slots.get(name).is_some_and(|slot| slot.hints.has_output));
        services.release_delivered();
        self.environment.logs.keep(|name| self.slots.contains_key(name));
    }

    fn start_wanted(&mut self, name: &str) {
        self.change_slot(name, |reloader, slot| {
            if slot.state == LoadState::AwaitingUse
                && let SlotWork::Deferred(recipe) = std::mem::take(&mut slot.work)
            {
                reloader.start_deferred(name, slot, recipe);
            }
        });
    }

    fn start_deferred(&mut self, name: &str, slot: &mut Slot, recipe: Box<Recipe>) {
        slot.state = LoadState::Loading;
        self.start_load(name, slot, LoadStep::Compile { recipe, is_fallback: false }, LoadReason::Change);
    }

    fn start_load(&mut self, name: &str, slot: &mut Slot, step: LoadStep, reason: LoadReason) {
        slot.fields_revision = self.fields_revision;
        slot.work = SlotWork::Loading(self.spawn_load(name, step, Profile::clone(&slot.candidate), reason));
    }

    fn spawn_load(&mut self, name: &str, step: LoadStep, profile: Profile, reason: LoadReason) -> LoadTask {
        let threads = self.environment.threads.of(profile.origin == Origin::BuiltIn);
        let handle = self.loads.spawn_on(self.loader.clone().load(name.into(), step, profile), threads);
        LoadTask { handle, reason }
    }

    fn finish_load(&mut self, finished: Result<(Id, LoadOutcome), JoinError>) {
        let id = finished.as_ref().map_or_else(JoinError::id, |&(id, _)| id);
        // No slot has the task if newer files have taken its place.
        let Some((name, _)) = self.slots.iter().find(|(_, slot)| slot.task_id() == Some(id)) else { return };
        let name = name.clone();
        self.change_slot(&name, |reloader, slot| {
            let LoadOutcome { profile, plugin, retry } = match finished {
                Ok((_, outcome)) => outcome,
                Err(panic) => LoadOutcome {
                    profile: Profile::clone(&slot.candidate),
                    plugin: Err(panic.to_string()),
                    retry: None,
                },
            };
            let profile = Arc::new(profile);
            let installed = plugin.and_then(|plugin| {
                let serving = Serving { plugin, profile: profile.clone() };
                reloader.install(&name, slot, serving).map_err(|error| format!("{error:#}"))
            });
            match (std::mem::take(&mut slot.work), installed) {
                (SlotWork::LoadingFallback(_, failure), _) => reloader.reject(&name, slot, failure),
                (_, Ok(())) => slot.state = LoadState::Loaded,
                (_, Err(why)) => {
                    slot.candidate = profile;
                    slot.work = SlotWork::Failed(Failure { why, retry });
                }
            }
        });
    }

    /// Swaps a started plugin in. Calls in flight finish on the version that they began with.
    fn install(&mut self, name: &str, slot: &mut Slot, new: Serving) -> anyhow::Result<()> {
        // Plugins that are not loaded count too, or each member of a new cycle would only say that its input is missing.
        let others: Vec<_> = self.slots.iter().map(|(other, slot)| (other.as_str(), &slot.profile().flow)).collect();
        flow::refuse_cycle((name, &new.profile.flow), &others)?;
        if let Some(sink) = new.plugin.as_sink() {
            sink.connect(&mut self.push_states, slot.since)?;
        }
        if let Some(derivation) = new.plugin.as_derivation() {
            // This replaces the old version's fields in one step, so those that stay keep their history.
            derivation.publish_fields()?;
            self.fields_revision += 1;
            if let Some(old) = slot.plugin() {
                old.retire();
            }
        } else {
            self.unload(slot);
        }
        new.plugin.schedule();
        if new.profile.origin != Origin::BuiltIn || slot.has_served {
            let origin = new.profile.origin.to_string();
            tracing::info!("plugin {name} is loaded from {}", printable(&origin));
            self.environment.logs.add(name, Level::INFO, &format!("loaded from {origin}"));
        }
        slot.serving = Some(new);
        slot.has_served = true;
        Ok(())
    }

    fn unload(&mut self, slot: &mut Slot) {
        let Some(Serving { plugin, .. }) = slot.serving.take() else { return };
        if let Plugin::Derivation(derivation) = &plugin {
            derivation.withdraw_fields();
            self.fields_revision += 1;
        }
        plugin.retire();
    }

    /// Takes the next step for each slot that was waiting for something.
    fn advance_all(&mut self) {
        let waiting = self.slots.iter().filter(|(_, slot)| !matches!(slot.work, SlotWork::None));
        let mut waiting: Vec<_> = waiting.map(|(name, slot)| (!slot.is_loading_built_in(), name.clone())).collect();
        // Built-ins go first, since the others may be waiting for them to settle.
        waiting.sort();
        for (_, name) in waiting {
            self.change_slot(&name, |reloader, slot| reloader.advance(&name, slot));
        }
    }

    fn advance(&mut self, name: &str, slot: &mut Slot) {
        // A plugin that failed to start may have lacked another one's fields, or clashed with them.
        let fields_have_changed = slot.fields_revision != self.fields_revision;
        let built_ins_may_still_add_fields = slot.candidate.origin != Origin::BuiltIn
            && slot.state == LoadState::Loading
            && self.slots.values().any(Slot::is_loading_built_in);
        match std::mem::take(&mut slot.work) {
            SlotWork::Deferred(recipe) if self.has_awaited_vendor(slot) => self.start_deferred(name, slot, recipe),
            SlotWork::Failed(Failure { retry: Some(step @ LoadStep::Start { .. }), .. })
            | SlotWork::AwaitingRetry { step: step @ LoadStep::Start { .. }, .. }
                if fields_have_changed =>
            {
                self.start_load(name, slot, step, LoadReason::Change);
            }
            work @ SlotWork::Failed(Failure { retry: Some(LoadStep::Start { .. }), .. })
                if built_ins_may_still_add_fields =>
            {
                slot.work = work
            }
            SlotWork::Failed(failure) => match self.fallback(name, slot) {
                Some(recipe) => {
                    let profile = recipe.profile();
                    let step = LoadStep::Compile { recipe: Box::new(recipe), is_fallback: true };
                    let task = self.spawn_load(name, step, profile, LoadReason::Change);
                    slot.work = SlotWork::LoadingFallback(task, failure);
                }
                None => self.reject(name, slot, failure),
            },
            SlotWork::AwaitingRetry { due, step } if due <= self.environment.clock().now() => {
                self.start_load(name, slot, step, LoadReason::Backoff);
            }
            work => slot.work = work,
        }
    }

    fn has_awaited_vendor(&self, slot: &Slot) -> bool {
        let LoadState::AwaitingVendor(vendor) = &slot.state else { return false };
        self.environment.services.node.devices().iter().any(|device| device.identity().info.vendor == *vendor)
    }

    /// After a restart there is no last good version, and a bad `prometheus.wasm` must not take `/metrics` away.
    fn fallback(&self, name: &str, slot: &Slot) -> Option<Recipe> {
        let settings = &self.environment.settings;
        let is_needed = slot.serving.is_none() && matches!(settings.source, PluginSource::Folder(_));
        let built_in =
            settings.built_ins.get(name).filter(|built_in| is_needed && built_in.preset.start == Start::Always)?;
        Some(Recipe::of_built_in(built_in, None))
    }

    fn reject(&self, name: &str, slot: &mut Slot, failure: Failure) {
        let why = hide_urls(&failure.why);
        if slot.state.error() != Some(&why) {
            tracing::warn!("plugin {} is not loaded: {}", printable(name), printable(&why));
            self.environment.logs.add(name, Level::ERROR, &format!("not loaded: {why}"));
        }
        slot.state = LoadState::Rejected(why);
        if let Some(step) = failure.retry {
            slot.work =
                SlotWork::AwaitingRetry { due: self.environment.clock().now() + slot.backoff.next_delay(), step };
        }
    }
}
