//! What the host keeps for one instance of a plugin.

use super::console::Console;
use super::limits::{CallInterruption, DEFAULT_MEMORY_BYTES, MAX_HANDLES, MAX_RANDOM_BYTES, MAX_TRANSFER_BYTES};
use super::memory::MemoryLimit;
use super::{Sandbox, failure};
use crate::call_error::CallError;
use crate::grants::RunPermissions;
use crate::interfaces::clocks::ClockLeases;
use crate::interfaces::delivery::DeliveryHost;
use crate::interfaces::health::{Declared, RunNotes};
use crate::interfaces::kernel_log::LineBatch;
use crate::interfaces::node_fields::NodeFieldsHost;
use crate::interfaces::progress::ProgressListener;
use crate::mounts::Mount;
use std::sync::Arc;
use tracing::Level;
use wasmtime::component::ResourceTable;
use wasmtime::{Store, UpdateDeadline};
use wasmtime_wasi::{FsPerms, WasiCtx, WasiCtxView, WasiView};

pub struct Guest {
    pub sandbox: Arc<Sandbox>,
    /// What a diagnostic has declared while it started.
    pub declared: Declared,
    pub run: RunState,
    pub delivery: DeliveryHost,
    pub node_fields: NodeFieldsHost,
    pub mounts: Vec<Mount>,
    pub memory: MemoryLimit,
    pub(super) clock_leases: ClockLeases,
    pub(super) table: ResourceTable,
    stdout: Console,
    stderr: Console,
    wasi: WasiCtx,
}

/// What belongs to one call of a diagnostic's `run`.
#[derive(Default)]
pub struct RunState {
    pub permissions: RunPermissions,
    pub config: Option<String>,
    pub progress: Option<ProgressListener>,
    pub notes: RunNotes,
    pub lines: LineBatch,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

impl Guest {
    pub(super) fn new_store(sandbox: &Arc<Sandbox>) -> Store<Self> {
        let mut store = Store::new(&sandbox.environment.engine, Self::new(sandbox));
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(MAX_TRANSFER_BYTES);
        store.set_max_component_handles(MAX_HANDLES);
        // This sends the guest to the back of the queue. Tokio's `yield_now` can put it first, and starve the others.
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::Yield(1)));
        store.set_epoch_deadline(1);
        store
    }

    fn new(sandbox: &Arc<Sandbox>) -> Self {
        let log = &sandbox.activity.log;
        let stdout = Console::new(log.clone(), Level::INFO);
        let stderr = Console::new(log.clone(), Level::WARN);
        let mut wasi = WasiCtx::builder();
        wasi.stdout(stdout.clone()).stderr(stderr.clone()).max_random_size(MAX_RANDOM_BYTES);
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
        let mounts = sandbox.mounts();
        for mount in &mounts {
            if let Err(error) = wasi.preopened_dir(&mount.host, mount.guest.to_string_lossy(), FsPerms::ReadOnly) {
                log.write(Level::WARN, &format!("cannot open {}: {error}", mount.host.display()));
            }
        }
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        let default_memory = DEFAULT_MEMORY_BYTES.min(sandbox.environment.settings.policy.memory.0);
        let limit = sandbox.sidecar.limits.memory.map_or(default_memory, |size| size.0) as usize;
        Self {
            sandbox: sandbox.clone(),
            declared: Declared::default(),
            run: RunState::default(),
            delivery: DeliveryHost::default(),
            node_fields: NodeFieldsHost::default(),
            mounts,
            memory: MemoryLimit { limit, used: 0, refused: false },
            clock_leases: ClockLeases::default(),
            table,
            stdout,
            stderr,
            wasi: wasi.build(),
        }
    }

    /// Flushes the guest's output after a metered call, and explains an interruption or an error that it returned.
    pub fn finish_call<T>(&mut self, outcome: Result<Result<T, String>, CallInterruption>) -> Result<T, CallError> {
        self.stdout.take_tail();
        let stderr = self.stderr.take_tail();
        match outcome {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(message)) => Err(failure::explain_returned(&message, &self.memory)),
            Err(interruption) => Err(failure::explain_interruption(&interruption, &self.memory, &stderr)),
        }
    }
}
