//! The lasting instance of a derivation or sink: restarted after a fault, and recycled before its heap fills.

use super::{Exports, Instance};
use crate::plugin::Plugin;
use crate::sandbox::Fault;
use tokio::sync::Mutex;

/// One call on an instance. It may be made twice.
pub(super) trait Job<E>: Sync {
    type Output: Send;

    fn run(&self, instance: &mut Instance<E>) -> impl Future<Output = Result<Self::Output, Fault>> + Send;
}

pub(super) struct Resident<E> {
    held: Mutex<Option<Held<E>>>,
}

struct Held<E> {
    instance: Instance<E>,
    /// Its memory after one call. A guest that merely needs much gains nothing from being recycled.
    working_bytes: usize,
}

impl<E: Exports> Resident<E> {
    pub fn new(instance: Instance<E>) -> Self {
        Self { held: Mutex::new(Some(Held { instance, working_bytes: 0 })) }
    }

    /// Calls wait their turn, and are refused while the plugin backs off.
    pub async fn call<J: Job<E>>(&self, plugin: &Plugin, job: &J) -> Result<J::Output, Fault> {
        let mut slot = self.held.lock().await;
        plugin.record.check_ready()?;
        let sandbox = &plugin.program.sandbox;
        // Out of the slot, an instance whose call is cancelled is dropped and not entered again.
        let mut held = slot.take().filter(|held| held.instance.store.data().mounts == sandbox.mounts());
        let was_used = held.as_ref().is_some_and(|held| held.instance.calls > 0);
        let mut outcome = attempt(&mut held, plugin, job).await;
        if was_used && outcome.as_ref().is_err_and(|fault| fault.out_of_memory) {
            outcome = attempt(&mut held, plugin, job).await;
            plugin.record.note_recycle();
        }
        if held.take_if(|held| held.is_creeping()).is_some() {
            plugin.record.note_recycle();
        }
        *slot = held;
        plugin.record.note_call(&sandbox.name, outcome.as_ref().err());
        outcome
    }
}

async fn attempt<E: Exports, J: Job<E>>(
    slot: &mut Option<Held<E>>,
    plugin: &Plugin,
    job: &J,
) -> Result<J::Output, Fault> {
    let mut held = match slot.take() {
        Some(held) => held,
        None => {
            plugin.record.note_start();
            let started = plugin.program.start().await.map_err(|fault| Fault { fatal: true, ..fault })?;
            Held { instance: started.0, working_bytes: 0 }
        }
    };
    let outcome = job.run(&mut held.instance).await;
    held.instance.calls += 1;
    if held.instance.calls == 1 {
        held.working_bytes = held.instance.store.data().memory.used;
    }
    *slot = outcome.as_ref().err().is_none_or(|fault| !fault.fatal).then_some(held);
    outcome
}

impl<E> Held<E> {
    /// It has used three quarters of the room that it had after its first call.
    fn is_creeping(&self) -> bool {
        let memory = &self.instance.store.data().memory;
        (memory.used - self.working_bytes) * 4 > (memory.limit - self.working_bytes) * 3
    }
}
