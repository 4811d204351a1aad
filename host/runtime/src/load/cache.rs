//! Compiled code on disk, keyed by the wasm's hash and by everything that decides how it compiles.

use super::compile::{self, CompileError};
use parking_lot::Mutex;
use std::borrow::Cow;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};
use tokio::sync::Semaphore;
use wasmtime::component::Component;
use wasmtime::{Engine, Module, Precompiled};

/// Past either bound, the files used longest ago go. A Python plugin takes about 35 MB.
const MAX_BYTES: u64 = 1 << 30;
const MAX_FILES: usize = 300;
/// How long a compile goes on with no load waiting for it. A changed sidecar ends one load and begins the next.
const UNWANTED_GRACE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Wasm {
    pub bytes: Arc<Cow<'static, [u8]>>,
    pub digest: Digest,
}

/// A SHA-256 in hexadecimal, so that operators can compare it with that of `sha256sum`.
pub type Digest = Arc<str>;

impl Wasm {
    pub fn new(bytes: impl Into<Cow<'static, [u8]>>) -> Self {
        let bytes = bytes.into();
        let hash = ring::digest::digest(&ring::digest::SHA256, &bytes);
        let digits: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Self { digest: digits.into(), bytes: Arc::new(bytes) }
    }
}

pub enum Compiled {
    Component(Component),
    /// A program for WASI preview 1.
    Module(Module),
}

pub struct Cache {
    engine: Engine,
    folder: PathBuf,
    suffix: String,
    /// Small and large files queue apart, so that a small plugin never waits for a large one.
    small_queue: Arc<Semaphore>,
    large_queue: Arc<Semaphore>,
    wanted: Arc<Wanted>,
    marking: Arc<Semaphore>,
}

/// The files that some load is waiting for.
#[derive(Default)]
struct Wanted(Mutex<Vec<Weak<Digest>>>);

impl Wanted {
    /// The file is wanted for as long as the claim is held.
    fn claim(&self, digest: &Digest) -> Arc<Digest> {
        let claim = Arc::new(digest.clone());
        let mut claims = self.0.lock();
        claims.retain(|claim| claim.strong_count() > 0);
        claims.push(Arc::downgrade(&claim));
        claim
    }

    /// Ends once no load has wanted the file at two looks in a row.
    async fn given_up(&self, digest: &Digest) {
        let mut was_wanted = true;
        loop {
            tokio::time::sleep(UNWANTED_GRACE).await;
            let is_wanted = self.0.lock().iter().filter_map(Weak::upgrade).any(|claim| *claim == *digest);
            if !was_wanted && !is_wanted {
                return;
            }
            was_wanted = is_wanted;
        }
    }
}

impl Cache {
    pub fn new(engine: Engine, folder: PathBuf) -> anyhow::Result<Self> {
        accelmon_core::files::prepare_private_folder(&folder)?;
        let mut hasher = DefaultHasher::new();
        (engine.precompile_compatibility_hash(), env!("CARGO_PKG_VERSION")).hash(&mut hasher);
        Ok(Self {
            engine,
            folder,
            suffix: format!("{:016x}.cwasm", hasher.finish()),
            small_queue: Arc::new(Semaphore::new(1)),
            large_queue: Arc::new(Semaphore::new(1)),
            wanted: Arc::default(),
            marking: Arc::new(Semaphore::new(1)),
        })
    }

    pub async fn load(&self, wasm: &Wasm) -> Result<Compiled, CompileError> {
        let path = self.folder.join(format!("{}-{}", &wasm.digest[..32], self.suffix));
        match self.map(&path) {
            Ok(compiled) => Ok(compiled),
            Err(_) => self.compile(wasm, &path).await,
        }
    }

    async fn compile(&self, wasm: &Wasm, path: &Path) -> Result<Compiled, CompileError> {
        let _claim = self.wanted.claim(&wasm.digest);
        let queue = if wasm.bytes.len() >= compile::LARGE_BYTES { &self.large_queue } else { &self.small_queue };
        let turn = queue.clone().acquire_owned().await;
        // Another instance of the same file may have been compiled while this one waited.
        if let Ok(compiled) = self.map(path) {
            return Ok(compiled);
        }
        let wasm = wasm.clone();
        let output = path.to_owned();
        let folder = self.folder.clone();
        let wanted = self.wanted.clone();
        let compiled = tokio::spawn(async move {
            let _turn = turn;
            tokio::task::spawn_blocking(move || evict(&folder)).await.ok();
            tokio::select! {
                compiled = compile::compile(wasm.bytes, output) => compiled,
                () = wanted.given_up(&wasm.digest) => Err(CompileError::Failed("a newer file took its place".into())),
            }
        });
        compiled.await.map_err(|error| CompileError::Failed(error.to_string()))??;
        self.map(path).map_err(|error| CompileError::Failed(format!("cannot load its compiled code: {error:#}")))
    }

    #[allow(unsafe_code)]
    fn map(&self, path: &Path) -> wasmtime::Result<Compiled> {
        // A file that fails this check is compiled again, and so replaced.
        let file = accelmon_core::files::open_private_file(path).map_err(wasmtime::Error::msg)?;
        // The descriptor names the very file that was checked.
        let checked = format!("/proc/self/fd/{}", file.as_raw_fd());
        let kind = Engine::detect_precompiled_file(&checked)?;
        // SAFETY: no other user can write to this file or its folder, and our compile worker replaces files by
        // renaming, so a mapped file is wasmtime's own output and never changes.
        let compiled = unsafe {
            match kind {
                Some(Precompiled::Module) => Compiled::Module(Module::deserialize_file(&self.engine, checked)?),
                _ => Compiled::Component(Component::deserialize_file(&self.engine, checked)?),
            }
        };
        self.mark_used(path.to_owned());
        Ok(compiled)
    }

    /// A write can wait for the disk without end, so it is made off the guests' threads, and one at a time.
    fn mark_used(&self, path: PathBuf) {
        let marking = self.marking.clone();
        tokio::spawn(async move {
            let _turn = marking.acquire().await;
            let mark = move || fs::File::open(path)?.set_modified(SystemTime::now());
            tokio::task::spawn_blocking(mark).await.ok();
        });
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
