//! What is known of a plugin apart from its calls.

use crate::flow::Flow;
use crate::load::built_ins::BuiltIn;
use crate::load::cache::Digest;
use crate::load::contract::{API_VERSION, Contract, PluginKind};
use crate::load::sidecar::Needs;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;

const BUILT_IN: &str = "built-in";

/// Where a plugin's code comes from. In JSON it is `built-in`, or the file's path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Origin {
    #[default]
    BuiltIn,
    File(PathBuf),
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BuiltIn => formatter.write_str(BUILT_IN),
            Self::File(path) => path.display().fmt(formatter),
        }
    }
}

impl From<Origin> for String {
    fn from(origin: Origin) -> Self {
        origin.to_string()
    }
}

impl From<String> for Origin {
    fn from(text: String) -> Self {
        if text == BUILT_IN { Self::BuiltIn } else { Self::File(text.into()) }
    }
}

/// Loading fills this in step by step, so a plugin that fails to load has a part of it.
#[derive(Clone, Debug)]
pub struct Profile {
    pub origin: Origin,
    pub digest: Option<Digest>,
    /// Its failures take the node out of service.
    pub drains: bool,
    pub exports_measurements: bool,
    pub contract: Option<Contract>,
    /// Set for a plain WASI program.
    pub wasi_version: Option<&'static str>,
    pub version: Option<String>,
    pub summary: Option<String>,
    pub needs: Needs,
    pub details: Vec<(String, String)>,
    pub flow: Flow,
    /// Whether it is a health check, once that is known.
    pub is_check: Option<bool>,
}

impl Profile {
    pub fn new(origin: Origin) -> Self {
        Self {
            origin,
            digest: None,
            drains: false,
            exports_measurements: false,
            contract: None,
            wasi_version: None,
            version: None,
            summary: None,
            needs: Needs::default(),
            details: Vec::new(),
            flow: Flow::default(),
            is_check: None,
        }
    }

    /// Adds what is known of a built-in that has not started.
    pub fn with_preset(self, built_in: &BuiltIn) -> Self {
        let contract = Some(Contract { kind: built_in.kind, api_version: API_VERSION.into() });
        Self { contract, summary: Some(built_in.preset.summary.clone()), ..self }
    }

    pub fn kind(&self) -> Option<PluginKind> {
        self.contract.as_ref().map(|contract| contract.kind)
    }

    /// A file that did not get as far as showing its kind may be one.
    pub fn may_be_diagnostic(&self) -> bool {
        self.kind().is_none_or(|kind| kind == PluginKind::Diagnostic)
    }
}
