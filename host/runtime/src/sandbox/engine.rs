//! The wasm engine, and the clock that interrupts guests.

use anyhow::anyhow;
use parking_lot::{Condvar, Mutex};
use std::sync::Arc;
use std::time::Duration;
use wasmtime::{Config, Engine};

/// How long a guest runs before it must let others have the thread.
const SLICE: Duration = Duration::from_millis(10);

/// The daemon and the compile worker must agree on this.
pub fn new() -> anyhow::Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).max_wasm_stack(1 << 20).native_unwind_info(false);
    Engine::new(&config).map_err(|error| anyhow!("cannot set up WebAssembly: {error:#}"))
}

/// Advances the engine's epoch, but only while some guest is being called.
pub struct Ticker(Arc<Shared>);

#[derive(Default)]
struct Shared {
    /// `None` once the ticker is dropped.
    calls: Mutex<Option<usize>>,
    wanted: Condvar,
}

pub struct Ticking<'a>(&'a Shared);

impl Ticker {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let shared = Arc::new(Shared { calls: Mutex::new(Some(0)), ..Shared::default() });
        let ticker = Self(shared.clone());
        std::thread::Builder::new().name("epoch".into()).spawn(move || {
            loop {
                let mut calls = shared.calls.lock();
                shared.wanted.wait_while(&mut calls, |calls| *calls == Some(0));
                if calls.is_none() {
                    return;
                }
                drop(calls);
                std::thread::sleep(SLICE);
                engine.increment_epoch();
            }
        })?;
        Ok(ticker)
    }

    pub fn keep_ticking(&self) -> Ticking<'_> {
        self.0.calls.lock().iter_mut().for_each(|calls| *calls += 1);
        self.0.wanted.notify_one();
        Ticking(&self.0)
    }
}

impl Drop for Ticking<'_> {
    fn drop(&mut self) {
        self.0.calls.lock().iter_mut().for_each(|calls| *calls -= 1);
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        *self.0.calls.lock() = None;
        self.0.wanted.notify_one();
    }
}
