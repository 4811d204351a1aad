//! The wasm engine, and the timer that interrupts guests.

use anyhow::anyhow;
use parking_lot::{Condvar, Mutex};
use std::sync::Arc;
use std::time::Duration;
use wasmtime::{Config, Engine};

/// How long a guest runs before it must let others have the thread.
const SLICE: Duration = Duration::from_millis(10);

/// The daemon and the compile worker both call this, since compiled code loads only into an engine with the same config.
pub fn new() -> anyhow::Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(1 << 20).native_unwind_info(false);
    Engine::new(&config).map_err(|error| anyhow!("cannot set up WebAssembly: {error:#}"))
}

/// Advances the engine's epoch, but only while some guest is being called.
pub struct EpochTimer(Arc<EpochDemand>);

#[derive(Default)]
struct EpochDemand {
    state: Mutex<DemandState>,
    changed: Condvar,
}

#[derive(Default)]
struct DemandState {
    calls: usize,
    is_stopped: bool,
}

/// The epoch advances for as long as one of these exists.
pub struct EpochGuard<'a>(&'a EpochDemand);

impl EpochTimer {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let demand = Arc::new(EpochDemand::default());
        let timer = Self(demand.clone());
        std::thread::Builder::new().name("epoch".into()).spawn(move || {
            while demand.wait_for_call() {
                std::thread::sleep(SLICE);
                engine.increment_epoch();
            }
        })?;
        Ok(timer)
    }

    pub fn keep_running(&self) -> EpochGuard<'_> {
        self.0.state.lock().calls += 1;
        self.0.changed.notify_one();
        EpochGuard(&self.0)
    }
}

impl EpochDemand {
    /// Returns `false` once the timer has been dropped.
    fn wait_for_call(&self) -> bool {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.calls == 0 && !state.is_stopped);
        !state.is_stopped
    }
}

impl Drop for EpochGuard<'_> {
    fn drop(&mut self) {
        self.0.state.lock().calls -= 1;
    }
}

impl Drop for EpochTimer {
    fn drop(&mut self) {
        self.0.state.lock().is_stopped = true;
        self.0.changed.notify_one();
    }
}
