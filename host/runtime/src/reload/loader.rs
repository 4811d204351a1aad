//! Turns a recipe into a started plugin: compile, link, start. It changes nothing that others can see.

use super::recipe::Recipe;
use crate::load::cache::{Cache, Compiled, Wasm};
use crate::load::compile::CompileError;
use crate::load::contract::{API_VERSION, Contract, PluginKind, is_wasi_program};
use crate::plugin::Plugin;
use crate::sandbox::{self, Environment, Guest, Program, Sandbox, WasiProgram};
use crate::status::Profile;
use anyhow::anyhow;
use std::sync::Arc;
use wasmtime::component::{Component, Linker};

/// The built-in that judges how a program has ended.
const SCRIPT: &str = "script";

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
        let (component, wasi_program) = self.load_code(&recipe.wasm).await?;
        let rejected = |error: anyhow::Error| CompileError::Rejected(format!("{error:#}"));
        let (imports, exports) = self.names(&component);
        let contract = Contract::from_names(&as_strs(&imports), &as_strs(&exports)).map_err(rejected)?;
        let kind = contract.kind;
        profile.contract = Some(contract);
        profile.wasi_version = wasi_program.as_ref().map(WasiProgram::wasi_version);
        // Whether a diagnostic is a health check shows only once it has started.
        profile.is_check = if kind == PluginKind::Diagnostic { None } else { Some(false) };
        let sidecar = recipe.sidecar.clone();
        sidecar.check_kind(kind).map_err(rejected)?;
        if wasi_program.is_some() && (!sidecar.grants.is_empty() || sidecar.has_reach()) {
            let why =
                "it is a plain WASI program, which can use no grants, [commands] or [endpoints]; those need an SDK";
            return Err(CompileError::Rejected(why.into()));
        }
        let code = self.linker.instantiate_pre(&component).map_err(|error| {
            CompileError::Rejected(format!("it needs what plugin API {API_VERSION} does not offer: {error:#}"))
        })?;
        let sandbox = Sandbox::new(name, &recipe.origin, sidecar, wasi_program, is_fallback, self.environment.clone());
        // A program or a credential that is missing now may be installed a moment later.
        let sandbox = sandbox.map_err(|error| CompileError::Failed(format!("{error:#}")))?;
        Ok((Program { code, sandbox: Arc::new(sandbox) }, kind))
    }

    /// The component that the host calls. For a plain WASI program that is `script`, and the program comes second.
    async fn load_code(&self, wasm: &Wasm) -> Result<(Component, Option<WasiProgram>), CompileError> {
        let engine = &self.environment.engine;
        let linked = match self.cache.load(wasm).await? {
            Compiled::Module(module) => WasiProgram::of_module(engine, &module),
            Compiled::Component(component) if is_wasi_program(&as_strs(&self.names(&component).1)) => {
                WasiProgram::of_component(engine, &component)
            }
            Compiled::Component(component) => return Ok((component, None)),
        };
        let program =
            linked.map_err(|error| CompileError::Rejected(format!("it needs what WASI does not offer: {error:#}")))?;
        let script = self.environment.settings.built_ins.get(SCRIPT).expect("script is a built-in");
        match self.cache.load(&Wasm::new(script.wasm)).await? {
            Compiled::Component(script) => Ok((script, Some(program))),
            Compiled::Module(_) => unreachable!("every built-in is a component"),
        }
    }

    /// What a component imports, and what it exports.
    fn names(&self, component: &Component) -> (Vec<String>, Vec<String>) {
        let engine = &self.environment.engine;
        let shape = component.component_type();
        let imports = shape.imports(engine).map(|(name, _)| name.into()).collect();
        let exports = shape.exports(engine).map(|(name, _)| name.into()).collect();
        (imports, exports)
    }
}

fn as_strs(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}
