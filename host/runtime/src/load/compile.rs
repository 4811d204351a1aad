//! The compile worker. Compiling peaks at hundreds of megabytes and parses untrusted bytes, so the daemon never does it.

use super::contract::{Contract, MAIN_EXPORT, is_wasi_program};
use accelmon_worker::{Handler, NoRequests, Role, Service, Started, Worker};
use anyhow::{Context, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::spawn_blocking;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::{Parser, Payload};

pub const ROLE: Role<CompileService> = Role::new("compile", compile_in_worker);
/// From this size, a compile takes seconds. Such files queue apart, and yield the CPU.
pub const LARGE_BYTES: usize = 1 << 20;
const DEADLINE: Duration = Duration::from_secs(600);

#[derive(Debug, Serialize, Deserialize)]
pub enum CompileError {
    /// The bytes are at fault, so trying again is no use.
    Rejected(String),
    Failed(String),
}

/// A worker compiles one file when it starts, and is then stopped.
pub struct CompileService;

impl Service for CompileService {
    type Start = CompileJob;
    type Hello = ();
    type Refusal = CompileError;
    type Request = NoRequests;
}

#[derive(Serialize, Deserialize)]
pub struct CompileJob {
    wasm: Arc<Cow<'static, [u8]>>,
    output: PathBuf,
}

/// Compiles `wasm` to the file `output`, which appears whole or not at all. Dropping the future ends the worker.
pub async fn compile(wasm: Arc<Cow<'static, [u8]>>, output: PathBuf) -> Result<(), CompileError> {
    let answer = async {
        let mut worker = spawn_blocking(|| Worker::spawn(ROLE)).await??;
        let _switch = worker.kill_switch();
        spawn_blocking(move || worker.start(&CompileJob { wasm, output }, DEADLINE)).await?
    };
    answer.await.unwrap_or_else(|error| Err(CompileError::Failed(format!("the compiler failed: {error:#}"))))
}

fn compile_in_worker(job: CompileJob) -> Started<CompileService> {
    if job.wasm.len() >= LARGE_BYTES {
        rustix::process::nice(10).ok();
    }
    let code = precompile(&job.wasm).map_err(|error| CompileError::Rejected(format!("{error:#}")))?;
    let saved = save(&code, &job.output).context("cannot save its compiled code");
    saved.map_err(|error| CompileError::Failed(format!("{error:#}")))?;
    Ok(((), Handler::none()))
}

fn precompile(wasm: &[u8]) -> anyhow::Result<Vec<u8>> {
    ensure!(!wasm.is_empty(), "the file is empty");
    ensure!(b"\0asm".starts_with(&wasm[..wasm.len().min(4)]), "the file is not WebAssembly");
    let (mut imports, mut exports) = top_level_names(wasm)?;
    let engine = crate::engine::new()?;
    let component;
    let wasm = if Parser::is_component(wasm) {
        wasm
    } else if carries_wit(wasm) {
        component = componentize(wasm)?;
        (imports, exports) = top_level_names(&component)?;
        &component
    } else {
        ensure!(
            exports.contains(&MAIN_EXPORT),
            "it is a core module that has no main and carries no WIT; give it a main, or link it with the generated bindings"
        );
        // It stays a module, since the adapter that would make it a component folds its exit codes into 0 and 1.
        return engine.precompile_module(wasm).map_err(|error| anyhow!("it is not a valid module: {error:#}"));
    };
    if !is_wasi_program(&exports) {
        Contract::from_names(&imports, &exports)?;
    }
    engine.precompile_component(wasm).map_err(|error| anyhow!("it is not a valid component: {error:#}"))
}

/// Walks the whole file, which also shows whether it is all there.
fn top_level_names(wasm: &[u8]) -> anyhow::Result<(Vec<&str>, Vec<&str>)> {
    let mut imports = Vec::new();
    let mut exports = Vec::new();
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(wasm) {
        match payload {
            Err(error) => bail!("the file is truncated or damaged: {error}"),
            Ok(Payload::Version { .. }) => depth += 1,
            Ok(Payload::End(_)) => depth -= 1,
            Ok(Payload::ComponentImportSection(section)) if depth == 1 => {
                imports.extend(section.into_iter().flatten().map(|import| import.name.name));
            }
            Ok(Payload::ComponentExportSection(section)) if depth == 1 => {
                exports.extend(section.into_iter().flatten().map(|export| export.name.name));
            }
            Ok(Payload::ExportSection(section)) if depth == 1 => {
                exports.extend(section.into_iter().flatten().map(|export| export.name));
            }
            Ok(_) => {}
        }
    }
    Ok((imports, exports))
}

fn carries_wit(module: &[u8]) -> bool {
    Parser::new(0).parse_all(module).flatten().any(
        |payload| matches!(payload, Payload::CustomSection(section) if section.name().starts_with("component-type")),
    )
}

fn componentize(module: &[u8]) -> anyhow::Result<Vec<u8>> {
    let encode = || {
        let encoder = wit_component::ComponentEncoder::default().validate(true).module(module)?;
        encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?.encode()
    };
    encode().context("this core module cannot be made a component")
}

fn save(code: &[u8], output: &Path) -> anyhow::Result<()> {
    let folder = output.parent().context("the cache has no folder")?;
    accelmon_core::files::prepare_private_folder(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(code)?;
    // After a power cut, a name without its contents would be run as native code.
    file.as_file().sync_data()?;
    file.persist(output)?;
    Ok(())
}
