//! The plugins inside the binary, and when each one starts.

use super::contract::PluginKind;
use super::sidecar::Sidecar;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::Arc;

/// A crate under `plugins/`, as the binary embeds it.
pub struct EmbeddedPlugin {
    pub name: &'static str,
    pub kind: &'static str,
    pub wasm: &'static [u8],
    /// The text of its `presets.toml`, which is empty if it has none.
    pub presets: &'static str,
}

/// The built-ins, by each name that one is offered under.
#[derive(Clone)]
pub struct BuiltIns(Arc<BTreeMap<String, Arc<BuiltIn>>>);

impl BuiltIns {
    pub fn new(embedded: &[EmbeddedPlugin]) -> Self {
        let mut by_name = BTreeMap::new();
        for plugin in embedded {
            let kind = plugin.kind.parse().expect("a folder of plugins/ is named after its kind");
            let mut presets: BTreeMap<String, Preset> =
                toml::from_str(plugin.presets).expect("a test loads every preset");
            if presets.is_empty() {
                presets.insert(plugin.name.into(), Preset::default());
            }
            for (name, preset) in presets {
                by_name.insert(name, Arc::new(BuiltIn { kind, wasm: plugin.wasm, preset }));
            }
        }
        Self(Arc::new(by_name))
    }

    pub fn get(&self, name: &str) -> Option<&Arc<BuiltIn>> {
        self.0.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

pub struct BuiltIn {
    pub kind: PluginKind,
    pub wasm: &'static [u8],
    pub preset: Preset,
}

/// A table of a crate's `presets.toml`: one name that the crate is offered under. Without the file, that is its own.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    pub start: Start,
    /// Shown until it has started and can speak for itself.
    pub summary: String,
    /// Defaults for `every`, `drains`, `export_measurements` and `[config]`.
    pub sidecar: Sidecar,
}

/// With a sidecar, any built-in starts at once.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Start {
    #[default]
    Always,
    /// At its first use, and until then it costs nothing.
    OnDemand,
    WithSidecar,
    /// Once the node has a device of this vendor.
    WithVendor(String),
}
