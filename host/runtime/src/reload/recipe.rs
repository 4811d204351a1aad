//! What a name in the folder asks to be run: which bytes, under which sidecar.

use super::folder::{Files, MAX_SIDECAR, MAX_WASM, check_plugin_name};
use crate::load::built_ins::{BuiltIn, BuiltIns, Start};
use crate::load::cache::Wasm;
use crate::load::sidecar::Sidecar;
use crate::{PluginKind, Settings};
use anyhow::{Context, anyhow, ensure};
use std::collections::BTreeMap;
use std::sync::Arc;

pub const BUILT_IN: &str = "built-in";

pub struct Recipe {
    pub wasm: Wasm,
    /// [`BUILT_IN`], or the file's path.
    pub source: String,
    pub sidecar: Sidecar,
    /// Set for a built-in that waits to be used or configured.
    pub asleep: Option<Arc<BuiltIn>>,
}

/// Two recipes with one fingerprint load the same plugin.
#[derive(Debug, PartialEq)]
pub struct Fingerprint(blake3::Hash, String, Sidecar, bool);

impl Recipe {
    pub fn built_in(built_ins: &BuiltIns, name: &str, sidecar: Option<Sidecar>) -> Option<Self> {
        let built_in = built_ins.get(name)?;
        let asleep = (sidecar.is_none() && built_in.preset.start != Start::Always).then(|| built_in.clone());
        let sidecar = sidecar.unwrap_or_default().or_defaults(&built_in.preset.sidecar);
        Some(Self { wasm: Wasm::new(built_in.wasm), source: BUILT_IN.into(), sidecar, asleep })
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint(self.wasm.hash, self.source.clone(), self.sidecar.clone(), self.asleep.is_some())
    }
}

/// Reads a name's files; `None` if it is disabled. Sets `uses` to the other name whose file it depends on.
pub fn read(
    name: &str,
    folder: &BTreeMap<String, Files>,
    settings: &Settings,
    uses: &mut Option<String>,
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
    *uses = sidecar.plugin.as_deref().map(str::trim).map(spelled).filter(|other| other != name);
    ensure!(uses.is_none() || files.wasm.is_none(), "{name}.toml names another plugin, yet there is a {name}.wasm");
    let code = uses.as_deref().unwrap_or(name);
    let recipe = match folder.get(code).and_then(|files| files.wasm.as_ref()) {
        Some(file) => {
            let wasm = Wasm::new(file.read(MAX_WASM, &settings.source)?);
            Recipe { wasm, source: file.path.display().to_string(), sidecar, asleep: None }
        }
        None => Recipe::built_in(&settings.built_ins, code, files.sidecar.map(|_| sidecar)).with_context(|| {
            let names: Vec<_> = settings.built_ins.names().collect();
            format!("there is no {code}.wasm, and the built-ins are {}", names.join(", "))
        })?,
    };
    Ok(Some(recipe))
}

/// What a name and its sidecar show, even if the plugin cannot be loaded.
pub struct Hints {
    pub has_output: bool,
    /// It is plainly a sink or a derivation.
    pub is_no_check: bool,
}

pub fn hints(name: &str, files: &Files, settings: &Settings) -> Hints {
    let text =
        files.sidecar.as_ref().and_then(|file| file.read(MAX_SIDECAR, &settings.source).ok()).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let (keys, _errors) = toml::de::DeTable::parse_recoverable(&text);
    let code = keys.get_ref().get("plugin").and_then(|other| other.get_ref().as_str()).unwrap_or(name);
    let built_in = settings.built_ins.get(&code.trim().to_lowercase());
    let has_output = keys.get_ref().contains_key("output");
    let is_no_check = has_output || built_in.is_some_and(|built_in| built_in.kind != PluginKind::Diagnostic);
    Hints { has_output, is_no_check }
}
