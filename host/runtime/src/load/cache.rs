//! Compiled code on disk, keyed by the wasm's hash and by everything that decides how it compiles.

use super::compile::{self, CompileError};
use super::contract::Contract;
use std::borrow::Cow;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use tokio::sync::Semaphore;
use wasmtime::Engine;
use wasmtime::component::Component;

/// Past either bound, the files used longest ago go. A Python plugin takes about 35 MB.
const MAX_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 300;

#[derive(Clone)]
pub struct Wasm {
    pub bytes: Arc<Cow<'static, [u8]>>,
    pub hash: blake3::Hash,
}

impl Wasm {
    pub fn new(bytes: impl Into<Cow<'static, [u8]>>) -> Self {
        let bytes = bytes.into();
        Self { hash: blake3::hash(&bytes), bytes: Arc::new(bytes) }
    }
}

pub struct Cache {
    engine: Engine,
    folder: PathBuf,
    suffix: String,
    /// One compile at a time of each size, so that a small plugin never waits for a large one.
    turns: [Arc<Semaphore>; 2],
}

impl Cache {
    pub fn new(engine: Engine, folder: PathBuf) -> anyhow::Result<Self> {
        accelmon_core::state::prepare_private_folder(&folder)?;
        let mut hasher = DefaultHasher::new();
        (engine.precompile_compatibility_hash(), env!("CARGO_PKG_VERSION")).hash(&mut hasher);
        let turns = [(); 2].map(|()| Arc::new(Semaphore::new(1)));
        Ok(Self { engine, folder, suffix: format!("{:016x}.cwasm", hasher.finish()), turns })
    }

    pub async fn load(&self, wasm: &Wasm) -> Result<(Component, Contract), CompileError> {
        let path = self.folder.join(format!("{}-{}", &wasm.hash.to_hex()[..32], self.suffix));
        let component = match self.map(&path) {
            Ok(component) => component,
            Err(_) => self.compile(wasm, &path).await?,
        };
        let shape = component.component_type();
        let imports: Vec<_> = shape.imports(&self.engine).map(|(name, _)| name).collect();
        let exports: Vec<_> = shape.exports(&self.engine).map(|(name, _)| name).collect();
        let contract = Contract::from_names(&imports, &exports);
        Ok((component, contract.map_err(|error| CompileError::Rejected(error.to_string()))?))
    }

    async fn compile(&self, wasm: &Wasm, path: &Path) -> Result<Component, CompileError> {
        let turn = self.turns[usize::from(wasm.bytes.len() >= compile::LARGE_BYTES)].clone().acquire_owned().await;
        // Another instance of the same file may have had its turn meanwhile.
        if let Ok(component) = self.map(path) {
            return Ok(component);
        }
        let (bytes, output, folder) = (wasm.bytes.clone(), path.to_owned(), self.folder.clone());
        let compiled = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            evict(&folder);
            compile::compile(&bytes, &output)
        });
        compiled.await.map_err(|error| CompileError::Failed(error.to_string()))??;
        self.map(path).map_err(|error| CompileError::Failed(format!("cannot load its compiled code: {error:#}")))
    }

    #[allow(unsafe_code)]
    fn map(&self, path: &Path) -> wasmtime::Result<Component> {
        // SAFETY: only our compile worker writes in this private folder, and it replaces files by renaming, so a
        // mapped file is wasmtime's own output and never changes.
        let component = unsafe { Component::deserialize_file(&self.engine, path) }?;
        fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now())).ok();
        Ok(component)
    }
}

/// A file that is mapped stays usable after it is removed.
fn evict(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
    files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let mut bytes = 0;
    for (newer, (metadata, path)) in files.iter().enumerate() {
        bytes += metadata.len();
        if newer + 1 >= MAX_FILES || bytes > MAX_BYTES {
            fs::remove_file(path).ok();
        }
    }
}
