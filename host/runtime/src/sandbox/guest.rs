//! What the host keeps for one instance of a plugin.

use super::console::Console;
use super::guest_output::GuestOutput;
use super::limits::{CallInterruption, MAX_HANDLES};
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
use wasmtime::Store;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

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
    stdout: GuestOutput<Console>,
    stderr: GuestOutput<Console>,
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
        sandbox.new_store(Self::new(sandbox), |guest| &mut guest.memory)
    }

    fn new(sandbox: &Arc<Sandbox>) -> Self {
        let log = &sandbox.activity.log;
        let stdout = GuestOutput::new(Console::new(log.clone(), Level::INFO));
        let stderr = GuestOutput::new(Console::new(log.clone(), Level::WARN));
        let mounts = sandbox.mounts();
        let wasi = sandbox.closed_wasi(&mounts).stdout(stdout.clone()).stderr(stderr.clone()).build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(MAX_HANDLES);
        Self {
            sandbox: sandbox.clone(),
            declared: Declared::default(),
            run: RunState::default(),
            delivery: DeliveryHost::default(),
            node_fields: NodeFieldsHost::default(),
            mounts,
            memory: sandbox.memory_limit(),
            clock_leases: ClockLeases::default(),
            table,
            stdout,
            stderr,
            wasi,
        }
    }

    /// Flushes the guest's output after a metered call, and explains an interruption or an error that it returned.
    pub fn finish_call<T>(&mut self, outcome: Result<Result<T, String>, CallInterruption>) -> Result<T, CallError> {
        self.stdout.lock().take_tail();
        let stderr = self.stderr.lock().take_tail();
        match outcome {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(message)) => Err(failure::explain_returned(&message, &self.memory)),
            Err(interruption) => Err(failure::explain_interruption(&interruption, &self.memory, &stderr)),
        }
    }
}
