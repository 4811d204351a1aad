//! The plugins inside the binary, and when each one starts.

use super::sidecar::Sidecar;
use crate::PluginKind;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// Each crate's name, kind, wasm and `presets.toml`.
const CRATES: &[(&str, &str, &[u8], &str)] = include!(concat!(env!("OUT_DIR"), "/built_ins.rs"));

pub static BUILT_INS: LazyLock<BTreeMap<String, BuiltIn>> = LazyLock::new(|| {
    let instances = CRATES.iter().flat_map(|&(name, kind, wasm, presets)| {
        let mut presets: BTreeMap<String, Preset> = toml::from_str(presets).expect("a test loads every preset");
        if presets.is_empty() {
            presets.insert(name.into(), Preset::default());
        }
        let kind = kind.parse().expect("a folder of plugins/ is named after its kind");
        presets.into_iter().map(move |(name, preset)| (name, BuiltIn { kind, wasm, preset }))
    });
    instances.collect()
});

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
    /// Defaults for `every` and `[config]`.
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
