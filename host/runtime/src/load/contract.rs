//! Reads a component's kind and API version from the names that it imports and exports.

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};

/// The version of the WIT package. Plugins built for this major version and no later minor one load.
pub const API_VERSION: &str = package_version(include_str!("../../../../wit/worlds.wit"));

/// What a program for WASI preview 1 exports its `main` as.
pub const MAIN_EXPORT: &str = "_start";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PluginKind {
    Diagnostic,
    Derivation,
    Sink,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Contract {
    pub kind: PluginKind,
    pub api_version: String,
}

impl Contract {
    pub fn from_names(imports: &[&str], exports: &[&str]) -> anyhow::Result<Self> {
        for (_, version) in imports.iter().chain(exports).filter_map(|name| interface(name)) {
            let fits = major_minor(version).zip(major_minor(API_VERSION));
            ensure!(
                fits.is_some_and(|(theirs, ours)| theirs.0 == ours.0 && theirs.1 <= ours.1),
                "it is built for plugin API {version}, and this host has {API_VERSION}; rebuild it or change accelmon"
            );
        }
        let exported = exports.iter().filter_map(|name| interface(name));
        let kinds: Vec<_> = exported.filter_map(|(name, version)| Some((name.parse().ok()?, version))).collect();
        match kinds[..] {
            [(kind, version)] => Ok(Self { kind, api_version: version.into() }),
            [] => bail!(
                "it is not an accelmon plugin: it exports no accelmon:plugin diagnostic, derivation or sink, and no main"
            ),
            _ => bail!("it exports more than one kind of plugin; build a file for each"),
        }
    }
}

/// Whether a component with these exports is a plain program with a `main`.
pub fn is_wasi_program(exports: &[&str]) -> bool {
    let is_plugin = exports.iter().any(|name| interface(name).is_some());
    !is_plugin && exports.iter().any(|name| name.starts_with("wasi:cli/run@"))
}

fn interface(name: &str) -> Option<(&str, &str)> {
    let rest = name.strip_prefix("accelmon:plugin/")?;
    Some(rest.split_once('@').unwrap_or((rest, "(unversioned)")))
}

fn major_minor(version: &str) -> Option<(u32, u32)> {
    let mut parts = version.split('.');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}

/// The version in `package accelmon:plugin@VERSION;`, whose `@` must be the first in the file.
const fn package_version(wit: &str) -> &str {
    let (_, from_version) = wit.split_at(position_of(b'@', wit) + 1);
    let (version, _) = from_version.split_at(position_of(b';', from_version));
    version
}

/// `str::find` cannot be called in a constant.
const fn position_of(byte: u8, text: &str) -> usize {
    let mut position = 0;
    while text.as_bytes()[position] != byte {
        position += 1;
    }
    position
}
