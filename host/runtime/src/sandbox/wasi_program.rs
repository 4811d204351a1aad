//! A plain WASI program with a `main`. It runs as the one command of the built-in `script`, which judges how it ended.

use super::Sandbox;
use super::console::Console;
use super::failure::explain_interruption;
use super::guest_output::{GuestOutput, Receiver};
use super::limits::{CallInterruption, MAX_HANDLES};
use super::memory::MemoryLimit;
use crate::bindings::commands::Output;
use crate::interfaces::commands::{OwnProgram, ProgramRun};
use crate::load::contract::MAIN_EXPORT;
use accelmon_worker::command::Captured;
use tracing::Level;
use wasmtime::component::{self, Component};
use wasmtime::{Engine, Module, Store};
use wasmtime_wasi::p1::{self, WasiP1Ctx};
use wasmtime_wasi::p2::bindings::CommandPre;
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::{I32Exit, WasiCtxView, WasiView, p2};

pub enum WasiProgram {
    Preview1(wasmtime::InstancePre<ProgramState>),
    Preview2(CommandPre<ProgramState>),
}

pub struct ProgramState {
    /// It serves both previews.
    wasi: WasiP1Ctx,
    memory: MemoryLimit,
}

impl WasiView for ProgramState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.ctx()
    }
}

impl Receiver for Captured {
    fn receive(&mut self, bytes: &[u8]) {
        self.keep(bytes);
    }
}

impl WasiProgram {
    pub fn of_module(engine: &Engine, module: &Module) -> wasmtime::Result<Self> {
        let mut linker = wasmtime::Linker::new(engine);
        p1::add_to_linker_async(&mut linker, |state: &mut ProgramState| &mut state.wasi)?;
        Ok(Self::Preview1(linker.instantiate_pre(module)?))
    }

    pub fn of_component(engine: &Engine, component: &Component) -> wasmtime::Result<Self> {
        let mut linker = component::Linker::new(engine);
        p2::add_to_linker_async(&mut linker)?;
        Ok(Self::Preview2(CommandPre::new(linker.instantiate_pre(component)?)?))
    }

    pub fn wasi_version(&self) -> &'static str {
        match self {
            Self::Preview1(_) => "0.1",
            Self::Preview2(_) => "0.2",
        }
    }

    /// The limits on CPU and time are those of the call into `script` that this is a part of.
    async fn run(&self, sandbox: &Sandbox, input: Vec<u8>) -> Result<Output, String> {
        let stdout = GuestOutput::new(Captured::default());
        let stderr = GuestOutput::new(Captured::default());
        let mut wasi = sandbox.closed_wasi(&sandbox.mounts());
        wasi.arg(&sandbox.name).stdin(MemoryInputPipe::new(input)).stdout(stdout.clone()).stderr(stderr.clone());
        let mut state = ProgramState { wasi: wasi.build_p1(), memory: sandbox.memory_limit() };
        state.ctx().table.set_max_capacity(MAX_HANDLES);
        let mut store = sandbox.new_store(state, |state| &mut state.memory);

        let ending = self.run_main(&mut store).await;
        let stdout = std::mem::take(&mut *stdout.lock());
        let stderr = std::mem::take(&mut *stderr.lock());
        let memory = &store.data().memory;
        let error = match ending {
            // A program that is refused memory may exit with any code, which is then no verdict.
            Ok(exit_code) if exit_code == Some(0) || !memory.refused => {
                return Ok(Output {
                    exit_code,
                    stdout: stdout.bytes,
                    stderr: stderr.bytes,
                    truncated: stdout.is_truncated,
                });
            }
            Ok(_) => wasmtime::format_err!("it was refused memory"),
            Err(error) => error,
        };
        let mut console = Console::new(sandbox.activity.log.clone(), Level::WARN);
        console.receive(&stderr.bytes);
        Err(explain_interruption(&CallInterruption::Trap(error), memory, &console.take_tail()).message)
    }

    /// Returns the exit code, if the program has told it.
    async fn run_main(&self, store: &mut Store<ProgramState>) -> wasmtime::Result<Option<u8>> {
        let returned = match self {
            Self::Preview1(code) => {
                let instance = code.instantiate_async(&mut *store).await?;
                let main = instance.get_typed_func::<(), ()>(&mut *store, MAIN_EXPORT)?;
                main.call_async(store, ()).await.map(|()| 0)
            }
            Self::Preview2(code) => {
                let instance = code.instantiate_async(&mut *store).await?;
                instance.wasi_cli_run().call_run(store).await.map(|status| i32::from(status.is_err()))
            }
        };
        let code = returned.or_else(|error| error.downcast::<I32Exit>().map(|exit| exit.0))?;
        // WASI 0.2 folds every failure into 1, so that code cannot be taken for a warning.
        let is_folded = matches!(self, Self::Preview2(_)) && code == 1;
        Ok(u8::try_from(code).ok().filter(|_| !is_folded))
    }
}

impl OwnProgram for Sandbox {
    fn run(&self, input: Vec<u8>) -> ProgramRun<'_> {
        Box::pin(async move { self.wasi_program.as_ref().ok_or("it is not a program")?.run(self, input).await })
    }
}
