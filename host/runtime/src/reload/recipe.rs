//! What a name in the folder asks to be run: which bytes, under which sidecar.

use super::folder::{Files, MAX_SIDECAR, MAX_WASM, check_plugin_name};
use crate::Settings;
use crate::load::cache::Wasm;
use crate::load::sidecar::Sidecar;
use crate::load::{self, BUILT_INS};
use anyhow::{Context, anyhow, ensure};
use std::collections::BTreeMap;

pub const BUILT_IN: &str = "built-in";

pub struct Recipe {
    pub wasm: Wasm,
    /// [`BUILT_IN`], or the file's path.
    pub source: String,
    pub sidecar: Sidecar,
}

/// Two recipes with one fingerprint load the same plugin.
#[derive(Debug, PartialEq)]
pub struct Fingerprint(blake3::Hash, String, Sidecar);

impl Recipe {
    pub fn built_in(name: &str, sidecar: Sidecar) -> Option<Self> {
        Some(Self { wasm: Wasm::new(load::built_in(name)?), source: BUILT_IN.into(), sidecar })
    }

    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint(self.wasm.hash, self.source.clone(), self.sidecar.clone())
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
    *uses = sidecar.plugin.clone().filter(|other| other != name);
    ensure!(uses.is_none() || files.wasm.is_none(), "{name}.toml names another plugin, yet there is a {name}.wasm");
    let code = uses.as_deref().unwrap_or(name);
    let recipe = match folder.get(code).and_then(|files| files.wasm.as_ref()) {
        Some(file) => {
            let wasm = Wasm::new(file.read(MAX_WASM, &settings.source)?);
            Recipe { wasm, source: file.path.display().to_string(), sidecar }
        }
        None => Recipe::built_in(code, sidecar).with_context(|| {
            let names: Vec<_> = BUILT_INS.iter().map(|(name, _)| *name).collect();
            format!("there is no {code}.wasm, and the built-ins are {}", names.join(", "))
        })?,
    };
    Ok(Some(recipe))
}
