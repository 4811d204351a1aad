//! The lasting instance of a derivation or sink: restarted after a crash, and recycled before its heap fills.

use crate::call_error::CallError;
use crate::sandbox::{Exports, Instance, Program};
use tokio::sync::Mutex;

/// One call on an instance. It is made again on a new instance if the old one runs out of memory.
pub(super) trait ResidentCall<E>: Sync {
    type Output: Send;

    fn run(&self, instance: &mut Instance<E>) -> impl Future<Output = Result<Self::Output, CallError>> + Send;
}

pub(super) struct Resident<E> {
    pub program: Program,
    /// `None` until the next call starts a new one.
    current: Mutex<Option<LiveInstance<E>>>,
}

struct LiveInstance<E> {
    instance: Instance<E>,
    /// Its memory after its first call. A guest that merely needs much gains nothing from being recycled.
    working_bytes: usize,
}

impl<E: Exports> Resident<E> {
    pub fn new(program: Program, instance: Instance<E>) -> Self {
        Self { program, current: Mutex::new(Some(LiveInstance { instance, working_bytes: 0 })) }
    }

    /// Calls wait their turn, and are refused while the plugin backs off.
    pub async fn call<C: ResidentCall<E>>(&self, call: &C) -> Result<C::Output, CallError> {
        let mut current = self.current.lock().await;
        let sandbox = &self.program.sandbox;
        sandbox.activity.check_ready()?;
        // The instance is taken out, so that if this call is cancelled, it is dropped and not entered again.
        let mut live = current.take().filter(|live| live.instance.store.data().mounts == sandbox.mounts());
        let was_used = live.as_ref().is_some_and(|live| live.instance.calls > 0);
        let mut outcome = self.try_call(&mut live, call).await;
        if was_used && outcome.as_ref().is_err_and(|error| error.out_of_memory) {
            outcome = self.try_call(&mut live, call).await;
            sandbox.activity.note_recycle();
        }
        if live.as_ref().is_some_and(LiveInstance::is_filling_up) {
            sandbox.activity.note_recycle();
        } else {
            *current = live;
        }
        sandbox.activity.note_periodic_call(outcome.as_ref().err());
        outcome
    }

    /// Starts an instance if `slot` has none, and leaves it there unless the call has ruined it.
    async fn try_call<C: ResidentCall<E>>(
        &self,
        slot: &mut Option<LiveInstance<E>>,
        call: &C,
    ) -> Result<C::Output, CallError> {
        let mut live = match slot.take() {
            Some(live) => live,
            None => {
                self.program.sandbox.activity.note_new_instance();
                let (instance, _) = self.program.start().await.map_err(|error| CallError { fatal: true, ..error })?;
                LiveInstance { instance, working_bytes: 0 }
            }
        };
        let outcome = call.run(&mut live.instance).await;
        live.instance.calls += 1;
        if live.instance.calls == 1 {
            live.working_bytes = live.instance.store.data().memory.used;
        }
        if !outcome.as_ref().is_err_and(|error| error.fatal) {
            *slot = Some(live);
        }
        outcome
    }
}

impl<E> LiveInstance<E> {
    /// Whether it has used three quarters of the room that it had after its first call.
    fn is_filling_up(&self) -> bool {
        let memory = &self.instance.store.data().memory;
        (memory.used - self.working_bytes) * 4 > (memory.limit - self.working_bytes) * 3
    }
}
