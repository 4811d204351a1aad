//! One attempt to bring a name in line with its files: compile, link, start, swap.

use super::recipe::{BUILT_IN, Recipe};
use super::slots::Progress;
use crate::kinds::Program;
use crate::load::compile::CompileError;
use crate::plugin::{Plugin, Profile, RETRY};
use crate::plugins::Shared;
use crate::sandbox::Sandbox;
use crate::{API_VERSION, PluginKind};
use accelmon_core::Moment;
use std::sync::Arc;
use std::time::Duration;

pub struct Attempt {
    pub shared: Arc<Shared>,
    pub name: String,
    pub ticket: u64,
    /// A sink is sent the samples after this.
    pub since: Moment,
    /// What its name and its sidecar already show of whether it is a health check.
    pub is_check: Option<bool>,
}

impl Attempt {
    /// Keeps trying for as long as trying may help. A newer attempt aborts this one.
    pub async fn run(self, recipe: Result<Recipe, String>, source: String) {
        let mut profile = Profile::new(&source);
        profile.is_check = self.is_check;
        let mut backoff = RETRY;
        let recipe = match recipe {
            Ok(recipe) => recipe,
            Err(why) => return self.reject(&profile, why).await,
        };
        let mut changes = self.shared.slots_changed.subscribe();
        while recipe.asleep.is_some() && !self.shared.slots.lock().is_built_in_loading(&self.name) {
            changes.changed().await.ok();
        }
        let (program, kind) = loop {
            match self.link(&recipe, false, &mut profile).await {
                Ok(linked) => break linked,
                Err(CompileError::Rejected(why)) => return self.reject(&profile, why).await,
                Err(CompileError::Failed(why)) => self.reject(&profile, why).await,
            }
            tokio::time::sleep(backoff.next_delay()).await;
        };
        drop(recipe);
        loop {
            let installs = self.shared.slots.lock().installs();
            let Err(error) = self.start(program.clone(), kind, &mut profile, Progress::Loaded).await else { return };
            // It may need the fields of a plugin that is loading alongside.
            if source != BUILT_IN {
                self.shared.settled(false).await;
            }
            if self.shared.slots.lock().installs() == installs {
                self.reject(&profile, format!("{error:#}")).await;
                self.wait_for_another_plugin(installs, backoff.next_delay()).await;
            }
        }
    }

    async fn link(
        &self,
        recipe: &Recipe,
        is_fallback: bool,
        profile: &mut Profile,
    ) -> Result<(Program, PluginKind), CompileError> {
        let (component, contract) = self.shared.cache.load(&recipe.wasm).await?;
        let kind = profile.contract.insert(contract).kind;
        profile.is_check = (kind != PluginKind::Diagnostic).then_some(false);
        let code = self.shared.linker.instantiate_pre(&component).map_err(|error| {
            CompileError::Rejected(format!("it needs what plugin API {API_VERSION} does not offer: {error:#}"))
        })?;
        let sandbox = Sandbox::new(&self.name, recipe.sidecar.clone(), is_fallback, self.shared.clone());
        Ok((Program { code, sandbox }, kind))
    }

    async fn start(
        &self,
        program: Program,
        kind: PluginKind,
        profile: &mut Profile,
        then: Progress,
    ) -> anyhow::Result<()> {
        let plugin = Plugin::start(program, kind, profile.source == BUILT_IN, profile).await?;
        self.shared.slots.lock().install(&self.name, self.ticket, plugin, self.since, then)?;
        self.shared.slots_changed.send_replace(());
        Ok(())
    }

    async fn reject(&self, profile: &Profile, why: String) {
        self.fall_back_on_built_in().await;
        self.shared.slots.lock().reject(&self.name, self.ticket, profile, why);
        self.shared.slots_changed.send_replace(());
    }

    /// After a restart there is no last good version, and a bad `prometheus.wasm` must not take `/metrics` away.
    async fn fall_back_on_built_in(&self) {
        let is_watched = matches!(self.shared.settings.source, crate::Source::Folder(_));
        let needed = is_watched && self.shared.serving(&self.name).is_err();
        if let Some(recipe) = needed
            .then(|| Recipe::built_in(&self.shared.settings.built_ins, &self.name, None))
            .flatten()
            .filter(|recipe| recipe.asleep.is_none())
        {
            let mut profile = Profile::new(BUILT_IN);
            if let Ok((program, kind)) = self.link(&recipe, true, &mut profile).await {
                // The name is not settled until the rejection has been recorded.
                self.start(program, kind, &mut profile, Progress::Loading).await.ok();
            }
        }
    }

    async fn wait_for_another_plugin(&self, installs: u64, at_most: Duration) {
        let mut changes = self.shared.slots_changed.subscribe();
        let another = async {
            while self.shared.slots.lock().installs() == installs {
                changes.changed().await.ok();
            }
        };
        tokio::time::timeout(at_most, another).await.ok();
    }
}
