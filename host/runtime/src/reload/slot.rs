//! One name: the version that takes calls, and how far its successor has got.

use super::loader::LoadStep;
use super::recipe::{Hints, Recipe};
use crate::plugin::Plugin;
use crate::status::{ListedPlugin, LoadState, Origin, Profile, RETRY};
use accelmon_core::Moment;
use accelmon_core::backoff::Backoff;
use accelmon_core::health::InstalledCheck;
use std::sync::Arc;
use tokio::task::{AbortHandle, Id};

pub struct Slot {
    pub serving: Option<Serving>,
    /// Whether any version has ever taken calls.
    pub has_served: bool,
    /// What is known of the files now in the folder.
    pub candidate: Arc<Profile>,
    pub hints: Hints,
    pub state: LoadState,
    pub work: SlotWork,
    /// A new sink is sent the samples after this.
    pub since: Moment,
    pub backoff: Backoff,
    /// The revision of the derived fields when the last load began.
    pub fields_revision: u64,
}

pub struct Serving {
    pub plugin: Plugin,
    pub profile: Arc<Profile>,
}

/// What the reloader is doing about the candidate.
#[derive(Default)]
pub enum SlotWork {
    #[default]
    None,
    /// A built-in waits for its first use, or for a device of its vendor.
    Deferred(Box<Recipe>),
    Loading(LoadTask),
    /// The load has failed. That is not shown while plugins whose fields it may need are still loading.
    Failed(Failure),
    /// The built-in of this name is being loaded in its place. The failure is shown after that.
    LoadingFallback(LoadTask, Failure),
    AwaitingRetry {
        due: Moment,
        step: LoadStep,
    },
}

pub struct Failure {
    pub why: String,
    pub retry: Option<LoadStep>,
}

/// Dropping it cancels the load.
pub struct LoadTask {
    pub handle: AbortHandle,
    pub reason: LoadReason,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LoadReason {
    /// Its files or the derived fields have changed, or it has come to be wanted.
    Change,
    /// A failed load is repeated merely because time has passed, so nobody waits for it.
    Backoff,
}

impl Drop for LoadTask {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

impl Slot {
    /// The slot for new files. The version in the `earlier` slot goes on taking calls.
    pub fn new(candidate: Profile, hints: Hints, since: Moment, earlier: Option<Self>) -> Self {
        let is_check = hints.is_sink_or_derivation.then_some(false);
        Self {
            has_served: earlier.as_ref().is_some_and(|earlier| earlier.has_served),
            serving: earlier.and_then(|earlier| earlier.serving),
            candidate: Arc::new(Profile { is_check, ..candidate }),
            hints,
            state: LoadState::Loading,
            work: SlotWork::None,
            since,
            backoff: RETRY,
            fields_revision: 0,
        }
    }

    /// That of the version that takes calls, or else the candidate's.
    pub fn profile(&self) -> &Arc<Profile> {
        self.serving.as_ref().map_or(&self.candidate, |serving| &serving.profile)
    }

    pub fn plugin(&self) -> Option<&Plugin> {
        self.serving.as_ref().map(|serving| &serving.plugin)
    }

    pub fn task_id(&self) -> Option<Id> {
        match &self.work {
            SlotWork::Loading(task) | SlotWork::LoadingFallback(task, _) => Some(task.handle.id()),
            _ => None,
        }
    }

    pub fn retry_due(&self) -> Option<Moment> {
        if let SlotWork::AwaitingRetry { due, .. } = self.work { Some(due) } else { None }
    }

    pub fn is_loading_built_in(&self) -> bool {
        self.state == LoadState::Loading && self.candidate.origin == Origin::BuiltIn
    }

    /// Whether its files have loaded or failed to, and nothing has happened since that might change this.
    pub fn is_settled(&self) -> bool {
        let is_retried_with_cause = matches!(&self.work, SlotWork::Loading(task) if task.reason == LoadReason::Change);
        self.state != LoadState::Loading && !is_retried_with_cause
    }

    pub fn listed(&self, name: &str) -> ListedPlugin {
        ListedPlugin {
            name: name.into(),
            state: self.state.clone(),
            profile: self.profile().clone(),
            activity: self.plugin().map(|plugin| plugin.sandbox().activity.clone()),
            is_fallback: self.serves_fallback(),
        }
    }

    /// `None` unless it is a health check, or is not loaded and may be one.
    pub fn installed_check(&self, name: &str) -> Option<InstalledCheck> {
        let last_results = self.plugin().and_then(Plugin::as_diagnostic).and_then(|check| check.last_results());
        let load_problem = match &self.state {
            _ if !self.may_be_check() => None,
            LoadState::Rejected(why) => Some(format!("it is not loaded: {why}")),
            LoadState::Loading if self.serving.is_none() || self.serves_fallback() => {
                Some("it is still loading".into())
            }
            _ => None,
        };
        let is_check = last_results.is_some() || load_problem.is_some();
        is_check.then(|| InstalledCheck { name: name.into(), last_results, load_problem })
    }

    /// A check that takes calls counts. Otherwise the new files decide, then the old version, and doubt counts as yes.
    fn may_be_check(&self) -> bool {
        let serves_check = self.serving.as_ref().and_then(|serving| serving.profile.is_check);
        serves_check == Some(true) || self.candidate.is_check.or(serves_check).unwrap_or(true)
    }

    fn serves_fallback(&self) -> bool {
        self.plugin().is_some_and(|plugin| plugin.sandbox().is_fallback)
    }
}
