//! What a name in the folder asks to be run: which bytes, under which sidecar.

use super::folder::{MAX_SIDECAR, MAX_WASM, PluginFiles};
use crate::load::built_ins::{BuiltIn, Start};
use crate::load::cache::{Digest, Wasm};
use crate::load::contract::PluginKind;
use crate::load::name::check_plugin_name;
use crate::load::sidecar::Sidecar;
use crate::settings::RuntimeSettings;
use crate::status::{Origin, Profile};
use anyhow::{Context, anyhow, ensure};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone)]
pub struct Recipe {
    pub wasm: Wasm,
    pub origin: Origin,
    pub sidecar: Sidecar,
    /// Set for a built-in that does not start yet, since it waits to be used or configured.
    pub deferred: Option<Arc<BuiltIn>>,
}

/// Two recipes with one fingerprint load the same plugin.
#[derive(Debug, PartialEq)]
pub struct Fingerprint {
    digest: Digest,
    origin: Origin,
    sidecar: Sidecar,
    is_deferred: bool,
}

impl Recipe {
    pub fn of_built_in(built_in: &Arc<BuiltIn>, sidecar: Option<Sidecar>) -> Self {
        let is_deferred = sidecar.is_none() && built_in.preset.start != Start::Always;
        Self {
            wasm: Wasm::new(built_in.wasm),
            origin: Origin::BuiltIn,
            sidecar: sidecar.unwrap_or_default().or_defaults(&built_in.preset.sidecar),
            deferred: is_deferred.then(|| built_in.clone()),
        }
    }

    /// What is known of the plugin before it is compiled.
    pub fn profile(&self) -> Profile {
        let is_built_in = self.origin == Origin::BuiltIn;
        Profile {
            digest: Some(self.wasm.digest.clone()),
            drains: self.sidecar.drains.unwrap_or(is_built_in),
            // What a built-in check measures is mostly a field already.
            exports_measurements: self.sidecar.export_measurements.unwrap_or(!is_built_in),
            ..Profile::new(self.origin.clone())
        }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint {
            digest: self.wasm.digest.clone(),
            origin: self.origin.clone(),
            sidecar: self.sidecar.clone(),
            is_deferred: self.deferred.is_some(),
        }
    }
}

/// Reads a name's files; `None` if it is disabled. Sets `instance_of` to the other name whose code its sidecar asks for,
/// even if reading that code then fails.
pub fn read(
    name: &str,
    folder: &BTreeMap<String, PluginFiles>,
    settings: &RuntimeSettings,
    instance_of: &mut Option<String>,
) -> anyhow::Result<Option<Recipe>> {
    check_plugin_name(name).map_err(|rule| anyhow!("{rule}; rename the file"))?;
    let files = folder.get(name).cloned().unwrap_or_default();
    let sidecar = match &files.sidecar {
        Some(file) => Sidecar::parse(&file.path, &file.read(MAX_SIDECAR, &settings.source)?, &settings.policy)?,
        None => Sidecar::default(),
    };
    if !sidecar.enabled {
        return Ok(None);
    }
    // Built-ins' names are in lower case, but a file's need not be.
    let spelled = |other: &str| if folder.contains_key(other) { other.into() } else { other.to_lowercase() };
    *instance_of = sidecar.plugin.as_deref().map(str::trim).map(spelled).filter(|other| other != name);
    ensure!(
        instance_of.is_none() || files.wasm.is_none(),
        "{name}.toml names another plugin, yet there is a {name}.wasm"
    );
    let code = instance_of.as_deref().unwrap_or(name);
    if let Some(file) = folder.get(code).and_then(|files| files.wasm.as_ref()) {
        let wasm = Wasm::new(file.read(MAX_WASM, &settings.source)?);
        return Ok(Some(Recipe { wasm, origin: Origin::File(file.path.clone()), sidecar, deferred: None }));
    }
    let built_in = settings.built_ins.get(code).with_context(|| {
        let names: Vec<_> = settings.built_ins.names().collect();
        format!("there is no {code}.wasm, and the built-ins are {}", names.join(", "))
    })?;
    Ok(Some(Recipe::of_built_in(built_in, files.sidecar.is_some().then_some(sidecar))))
}

/// What a name and its sidecar show, even if the plugin is disabled or cannot be loaded.
#[derive(Clone, Copy, Default)]
pub struct Hints {
    pub has_output: bool,
    pub is_sink_or_derivation: bool,
    pub drains: bool,
}

pub fn hints(name: &str, files: &PluginFiles, settings: &RuntimeSettings) -> Hints {
    let text =
        files.sidecar.as_ref().and_then(|file| file.read(MAX_SIDECAR, &settings.source).ok()).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let (keys, _errors) = toml::de::DeTable::parse_recoverable(&text);
    let code = keys.get_ref().get("plugin").and_then(|other| other.get_ref().as_str()).unwrap_or(name);
    let built_in = settings.built_ins.get(&code.trim().to_lowercase());
    let has_output = keys.get_ref().contains_key("output");
    let is_sink_or_derivation = has_output || built_in.is_some_and(|built_in| built_in.kind != PluginKind::Diagnostic);
    let drains = keys.get_ref().get("drains").and_then(|drains| drains.get_ref().as_bool()).unwrap_or(false);
    Hints { has_output, is_sink_or_derivation, drains }
}
