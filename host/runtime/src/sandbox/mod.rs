//! Runs a plugin's code: what its instances can reach, and the limits on each call into them.

mod console;
mod environment;
mod failure;
mod guest;
mod guest_output;
mod limits;
mod linker;
mod memory;
mod program;
mod store;
mod wasi_program;

pub use environment::Environment;
pub use guest::{Guest, RunState};
pub use linker::linker;
pub use program::{Exports, Instance, Program};
pub use wasi_program::WasiProgram;

use crate::grants::Grants;
use crate::load::sidecar::Sidecar;
use crate::mounts;
use crate::reach::Reach;
use crate::services::Services;
use crate::status::{Origin, PluginActivity};
use limits::{CallInterruption, CallLimits, DEFAULT_CPU, DEFAULT_TIMEOUT, DEFAULT_TIMEOUT_WITH_REACH};
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::watch;

const FILE_THREADS: usize = 2;
/// A test that loads devices also waits for each one's worker on these threads.
const FILE_AND_WORKER_THREADS: usize = 32;

/// What all instances of one version of a plugin have in common.
pub struct Sandbox {
    pub name: String,
    pub sidecar: Sidecar,
    pub environment: Arc<Environment>,
    /// Where its guest code runs.
    pub threads: Handle,
    pub activity: Arc<PluginActivity>,
    pub grants: Grants,
    pub reach: Reach,
    /// Set if its file is a plain WASI program. The code that the host calls is then that of `script`.
    wasi_program: Option<WasiProgram>,
    /// A built-in that runs with its defaults, because the files of its name are rejected.
    pub is_fallback: bool,
    retired: watch::Sender<bool>,
}

impl Sandbox {
    pub fn new(
        name: &str,
        origin: &Origin,
        sidecar: Sidecar,
        wasi_program: Option<WasiProgram>,
        is_fallback: bool,
        environment: Arc<Environment>,
    ) -> anyhow::Result<Self> {
        mounts::refuse_files(&sidecar.read, &environment.settings)?;
        Ok(Self {
            wasi_program,
            name: name.into(),
            reach: Reach::new(&sidecar.commands, &sidecar.endpoints, &environment.settings)?,
            sidecar,
            threads: environment.threads.of(*origin == Origin::BuiltIn).clone(),
            activity: Arc::new(PluginActivity::new(name, environment.clock().clone(), environment.logs.clone())),
            grants: Grants::new(name, &environment.settings.policy.grants),
            environment,
            is_fallback,
            retired: watch::Sender::new(false),
        })
    }

    pub fn services(&self) -> &Services {
        &self.environment.services
    }

    /// Marks this version as replaced or removed. Calls in flight finish, and no more are scheduled.
    pub fn retire(&self) {
        self.retired.send_replace(true);
    }

    pub fn is_retired(&self) -> bool {
        *self.retired.borrow()
    }

    pub async fn wait_for_retirement(&self) {
        self.retired.subscribe().wait_for(|&is_retired| is_retired).await.ok();
    }

    pub fn mounts(&self) -> Vec<mounts::Mount> {
        mounts::resolve(&self.sidecar.read, &self.environment.settings)
    }

    /// Makes a call within the plugin's limits. `extra` is added to the default limits on time.
    ///
    /// The outcome must be passed to [`Guest::finish_call`].
    pub async fn meter<T>(
        &self,
        extra: Duration,
        call: impl Future<Output = wasmtime::Result<T>>,
    ) -> Result<T, CallInterruption> {
        let limits = CallLimits {
            cpu: self.sidecar.limits.cpu.unwrap_or(self.within_policy(DEFAULT_CPU.saturating_add(extra))),
            timeout: self.timeout(extra),
            file_pool: self.file_pool().map_err(|error| CallInterruption::Trap(error.into()))?,
        };
        let _epochs = self.environment.epoch_timer.keep_running();
        limits.enforce(&self.activity, call).await
    }

    fn timeout(&self, extra: Duration) -> Duration {
        let default = if self.sidecar.has_reach() { DEFAULT_TIMEOUT_WITH_REACH } else { DEFAULT_TIMEOUT };
        self.sidecar.limits.timeout.unwrap_or(self.within_policy(default.saturating_add(extra)))
    }

    fn within_policy(&self, limit: Duration) -> Duration {
        limit.min(self.environment.settings.policy.timeout)
    }

    /// The deadline of one command or request. It ends before the call's, so that the guest can say what went wrong.
    fn reach_timeout(&self) -> Duration {
        self.timeout(Duration::ZERO) / 10 * 9
    }

    fn file_pool(&self) -> std::io::Result<Option<Handle>> {
        if self.sidecar.read.is_empty() {
            return Ok(None);
        }
        let threads = if self.grants.can_load_devices() { FILE_AND_WORKER_THREADS } else { FILE_THREADS };
        self.environment.threads.file_pool(&self.name, threads).map(Some)
    }
}
