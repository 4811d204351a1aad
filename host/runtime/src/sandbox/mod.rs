//! One instance of a plugin: what it can reach, and the limits on each call into it.

pub mod engine;
mod fault;
mod memory;
pub mod mounts;
mod output;

pub use fault::Fault;
pub use output::PluginLog;

use crate::active::Terms;
use crate::bindings::log::Level;
use crate::interfaces::clocks::ClockLeases;
use crate::interfaces::delivery::Exchange;
use crate::interfaces::health::{Declared, RunNotes};
use crate::interfaces::kernel_log::LineBatch;
use crate::load::sidecar::{Limits, Sidecar};
use crate::plugins::Shared;
use crate::settings::Grant;
use fault::Interruption;
use memory::MemoryLimit;
use output::Console;
use rustix::time::{ClockId, clock_gettime};
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;
use tokio::runtime::Handle;
use wasmtime::component::ResourceTable;
use wasmtime::{Store, UpdateDeadline};
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};

/// Python starts at 13 MiB.
const DEFAULT_MEMORY_BYTES: u64 = 64 << 20;
const DEFAULT_CPU: Duration = Duration::from_secs(2);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// The memory limit does not cover what the host copies out. A scrape of 512 devices is about 5 MiB.
const MAX_TRANSFER_BYTES: usize = 16 << 20;
/// Handles cost host memory, and those of files cost descriptors.
const MAX_HANDLES: usize = 1024;
const MAX_RANDOM_BYTES: u64 = 1 << 20;
const FILE_THREADS: usize = 2;
/// A test that loads devices also waits for each one's worker on these threads.
const FILE_AND_WORKER_THREADS: usize = 32;

/// What all instances of one version of a plugin have in common.
pub struct Sandbox {
    pub name: String,
    pub sidecar: Sidecar,
    pub shared: Arc<Shared>,
    pub log: Arc<PluginLog>,
    /// A built-in that runs with its defaults, because the files of its name are rejected.
    pub is_fallback: bool,
    /// Set once the plugin has loaded.
    pub grants: OnceLock<Vec<Grant>>,
    cpu_nanos: AtomicU64,
}

pub type Progress = Box<dyn FnMut(f64, String) + Send>;

/// The data of an instance's store, on which the host's interfaces are implemented.
pub struct Guest {
    pub sandbox: Arc<Sandbox>,
    pub progress: Option<Progress>,
    pub declared: Declared,
    pub notes: RunNotes,
    pub line_batch: LineBatch,
    pub exchange: Exchange,
    pub terms: Terms,
    pub clock_leases: ClockLeases,
    pub mounts: Vec<mounts::Mount>,
    pub memory: MemoryLimit,
    stdout: Console,
    stderr: Console,
    wasi: WasiCtx,
    pub table: ResourceTable,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl Sandbox {
    pub fn new(name: &str, sidecar: Sidecar, is_fallback: bool, shared: Arc<Shared>) -> Arc<Self> {
        let log = Arc::new(PluginLog::new(name));
        Arc::new(Self {
            name: name.into(),
            sidecar,
            shared,
            log,
            is_fallback,
            grants: OnceLock::new(),
            cpu_nanos: 0.into(),
        })
    }

    pub fn has_grant(&self, is_wanted: impl Fn(Grant) -> bool) -> bool {
        self.grants.get().is_some_and(|grants| grants.iter().copied().any(is_wanted))
    }

    pub fn cpu_time(&self) -> Duration {
        Duration::from_nanos(self.cpu_nanos.load(Relaxed))
    }

    pub fn mounts(&self) -> Vec<mounts::Mount> {
        mounts::resolve(&self.sidecar.read, &self.shared.settings)
    }

    pub fn new_store(self: &Arc<Self>) -> Store<Guest> {
        let stdout = Console::new(self.log.clone(), Level::Info);
        let stderr = Console::new(self.log.clone(), Level::Warn);
        let mut wasi = WasiCtx::builder();
        wasi.stdout(stdout.clone()).stderr(stderr.clone()).max_random_size(MAX_RANDOM_BYTES);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let mounts = self.mounts();
        for mount in &mounts {
            if let Err(error) = wasi.preopened_dir(&mount.host, mount.guest.to_string_lossy(), FsPerms::ReadOnly) {
                self.log.write(Level::Warn, &format!("cannot open {}: {error}", mount.host.display()));
            }
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        let default_memory = DEFAULT_MEMORY_BYTES.min(self.shared.settings.policy.memory.0);
        let limit = self.sidecar.limits.memory.map_or(default_memory, |size| size.0) as usize;
        let memory = MemoryLimit { limit, used: 0, refused: false };
        let sandbox = self.clone();
        let wasi = wasi.build();
        let guest = Guest {
            sandbox,
            progress: None,
            declared: Declared::default(),
            notes: RunNotes::default(),
            line_batch: LineBatch::default(),
            exchange: Exchange::default(),
            terms: Terms::default(),
            clock_leases: ClockLeases::default(),
            mounts,
            memory,
            stdout,
            stderr,
            wasi,
            table,
        };

        let mut store = Store::new(&self.shared.engine, guest);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(MAX_TRANSFER_BYTES);
        store.set_max_component_handles(MAX_HANDLES);
        // This sends the guest to the back of the queue. Tokio's `yield_now` can put it first, and starve the others.
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::Yield(1)));
        store.set_epoch_deadline(1);
        store
    }

    /// `None` for a plugin that may read no files.
    fn file_pool(&self) -> std::io::Result<Option<Handle>> {
        let threads = if self.has_grant(Grant::loads_devices) { FILE_AND_WORKER_THREADS } else { FILE_THREADS };
        (!self.sidecar.read.is_empty()).then(|| self.shared.threads.file_pool(&self.name, threads)).transpose()
    }

    /// Drives a call until it returns or passes a limit. `extra` is added to the default limits on time.
    ///
    /// Epochs only make the guest yield. CPU is counted here around each poll, so waiting for a thread costs it nothing.
    pub async fn meter<T>(
        &self,
        extra: Duration,
        call: impl Future<Output = wasmtime::Result<T>>,
    ) -> Result<T, Interruption> {
        let Limits { cpu, timeout, .. } = self.sidecar.limits;
        let allow = |default: Duration| default.saturating_add(extra).min(self.shared.settings.policy.timeout);
        let cpu = cpu.unwrap_or(allow(DEFAULT_CPU));
        let timeout = timeout.unwrap_or(allow(DEFAULT_TIMEOUT));
        let file_pool = self.file_pool().map_err(|error| Interruption::Trap(error.into()))?;
        let _ticking = self.shared.ticker.keep_ticking();
        let mut call = pin!(call);
        let mut used = Duration::ZERO;
        let metered = std::future::poll_fn(|context| {
            // WASI does its reads on the blocking threads of whichever runtime is current.
            let _current = file_pool.as_ref().map(Handle::enter);
            let before = thread_cpu_time();
            let poll = call.as_mut().poll(context);
            let spent = thread_cpu_time().saturating_sub(before);
            used += spent;
            self.cpu_nanos.fetch_add(spent.as_nanos() as u64, Relaxed);
            match poll {
                Poll::Pending if used > cpu => Poll::Ready(Err(Interruption::Cpu(cpu))),
                poll => poll.map_err(Interruption::Trap),
            }
        });
        tokio::time::timeout(timeout, metered).await.unwrap_or(Err(Interruption::Timeout(timeout)))
    }
}

/// Closes a metered call: flushes the guest's output, and explains an interruption.
pub fn settle<T>(store: &mut Store<Guest>, outcome: Result<T, Interruption>) -> Result<T, Fault> {
    let guest = store.data_mut();
    guest.stdout.take_tail();
    let stderr = guest.stderr.take_tail();
    outcome.map_err(|interruption| Fault::explain(interruption, guest, &stderr))
}

/// As [`settle`], for a function through which the guest can return an error of its own.
pub fn settle_result<T>(
    store: &mut Store<Guest>,
    outcome: Result<Result<T, String>, Interruption>,
) -> Result<T, Fault> {
    settle(store, outcome)?.map_err(|message| Fault::returned(&message, store.data()))
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
