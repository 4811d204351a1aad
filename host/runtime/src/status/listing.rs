//! Every name's state at one moment, without the plugins themselves.

use super::{PluginActivity, PluginList, PluginState, PluginStatus, Profile};
use std::sync::Arc;

#[derive(Default)]
pub struct PluginListing {
    /// In the order of their names.
    pub plugins: Vec<ListedPlugin>,
    /// Why the plugin folder cannot be used.
    pub folder_error: Option<String>,
}

pub struct ListedPlugin {
    pub name: String,
    pub state: LoadState,
    /// That of the version that takes calls, or else of the files in the folder.
    pub profile: Arc<Profile>,
    /// `None` if no version takes calls.
    pub activity: Option<Arc<PluginActivity>>,
    /// The built-in takes the calls, because the files of its name are rejected.
    pub is_fallback: bool,
}

/// How far the files now in the folder have got. An earlier version may be taking calls meanwhile.
#[derive(Clone, Debug, PartialEq)]
pub enum LoadState {
    Loading,
    Loaded,
    Rejected(String),
    Disabled,
    /// A built-in that starts at its first use.
    AwaitingUse,
    /// A built-in that starts once it has a sidecar.
    AwaitingSidecar,
    /// A built-in that starts once the node has a device of this vendor.
    AwaitingVendor(String),
}

impl LoadState {
    /// Whether the plugin should be running.
    pub fn is_wanted(&self) -> bool {
        matches!(self, Self::Loading | Self::Loaded | Self::Rejected(_))
    }

    pub fn error(&self) -> Option<&str> {
        if let Self::Rejected(why) = self { Some(why) } else { None }
    }
}

impl PluginListing {
    pub fn describe(&self) -> PluginList {
        let plugins = self.plugins.iter().map(ListedPlugin::describe).collect();
        PluginList { plugins, folder_error: self.folder_error.clone() }
    }
}

impl ListedPlugin {
    fn describe(&self) -> PluginStatus {
        let profile = &self.profile;
        let contract = profile.contract.as_ref().filter(|_| profile.wasi_version.is_none());
        let mut status = PluginStatus {
            name: self.name.clone(),
            source: profile.origin.clone(),
            kind: profile.kind(),
            api_version: contract.map(|contract| contract.api_version.clone()),
            digest: profile.digest.as_deref().map(Into::into),
            drains: profile.drains,
            version: profile.version.clone(),
            summary: profile.summary.clone(),
            needs: profile.needs.clone(),
            details: profile.details.clone(),
            serving: self.activity.is_some(),
            fallback: self.is_fallback,
            load_error: self.state.error().map(Into::into),
            ..PluginStatus::default()
        };
        if let Some(activity) = &self.activity {
            activity.describe(&mut status);
        }
        let is_failing = status.call_error.is_some() || status.delivery.as_ref().is_some_and(|sink| sink.failing);
        status.state = match self.state {
            LoadState::Loading => PluginState::Compiling,
            LoadState::Loaded if is_failing => PluginState::Failing,
            LoadState::Loaded => PluginState::Running,
            LoadState::Rejected(_) => PluginState::Rejected,
            LoadState::Disabled => PluginState::Disabled,
            LoadState::AwaitingUse => PluginState::Idle,
            LoadState::AwaitingSidecar | LoadState::AwaitingVendor(_) => PluginState::Available,
        };
        status
    }
}
