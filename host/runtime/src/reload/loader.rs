//! Turns a recipe into a started plugin: compile, link, start. It changes nothing that others can see.

use super::recipe::Recipe;
use crate::load::cache::Cache;
use crate::load::compile::CompileError;
use crate::load::contract::{API_VERSION, PluginKind};
use crate::plugin::Plugin;
use crate::sandbox::{self, Environment, Guest, Program, Sandbox};
use crate::status::Profile;
use anyhow::anyhow;
use std::sync::Arc;
use wasmtime::component::Linker;

pub struct Loader {
    environment: Arc<Environment>,
    cache: Cache,
    linker: Linker<Guest>,
}

/// Where a load begins.
#[derive(Clone)]
pub enum LoadStep {
    Compile {
        recipe: Box<Recipe>,
        is_fallback: bool,
    },
    /// This needs no copy of the file's bytes, which can be large.
    Start {
        program: Program,
        kind: PluginKind,
    },
}

pub struct LoadOutcome {
    /// As far as the load got.
    pub profile: Profile,
    pub plugin: Result<Plugin, String>,
    /// Where to begin again if the plugin is not installed. `None` if its bytes are at fault, so that this is no use.
    pub retry: Option<LoadStep>,
}

impl Loader {
    pub fn new(environment: Arc<Environment>) -> anyhow::Result<Self> {
        let cache = Cache::new(environment.engine.clone(), environment.settings.cache.clone())?;
        let linker = sandbox::linker(&environment.engine).map_err(|error| anyhow!("{error:#}"))?;
        Ok(Self { environment, cache, linker })
    }

    pub async fn load(self: Arc<Self>, name: String, step: LoadStep, mut profile: Profile) -> LoadOutcome {
        let (program, kind) = match step {
            LoadStep::Start { program, kind } => (program, kind),
            LoadStep::Compile { recipe, is_fallback } => {
                match self.link(&name, &recipe, is_fallback, &mut profile).await {
                    Ok(linked) => linked,
                    Err(CompileError::Rejected(why)) => return LoadOutcome { profile, plugin: Err(why), retry: None },
                    Err(CompileError::Failed(why)) => {
                        let retry = Some(LoadStep::Compile { recipe, is_fallback });
                        return LoadOutcome { profile, plugin: Err(why), retry };
                    }
                }
            }
        };
        let plugin = Plugin::start(program.clone(), kind, &mut profile).await.map_err(|error| format!("{error:#}"));
        LoadOutcome { profile, plugin, retry: Some(LoadStep::Start { program, kind }) }
    }

    async fn link(
        &self,
        name: &str,
        recipe: &Recipe,
        is_fallback: bool,
        profile: &mut Profile,
    ) -> Result<(Program, PluginKind), CompileError> {
        let (component, contract) = self.cache.load(&recipe.wasm).await?;
        let kind = contract.kind;
        profile.contract = Some(contract);
        // Whether a diagnostic is a health check shows only once it has started.
        profile.is_check = if kind == PluginKind::Diagnostic { None } else { Some(false) };
        let code = self.linker.instantiate_pre(&component).map_err(|error| {
            CompileError::Rejected(format!("it needs what plugin API {API_VERSION} does not offer: {error:#}"))
        })?;
        let sandbox = Sandbox::new(name, &recipe.origin, recipe.sidecar.clone(), is_fallback, self.environment.clone());
        // A program or a credential that is missing now may be installed a moment later.
        let sandbox = sandbox.map_err(|error| CompileError::Failed(format!("{error:#}")))?;
        Ok((Program { code, sandbox: Arc::new(sandbox) }, kind))
    }
}
