//! The limits on each call into a guest, and the metering of its CPU time.

use crate::status::PluginActivity;
use rustix::time::{ClockId, clock_gettime};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;
use tokio::runtime::Handle;

/// Python starts at 13 MiB.
pub const DEFAULT_MEMORY_BYTES: u64 = 64 << 20;
pub const DEFAULT_CPU: Duration = Duration::from_secs(2);
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// For a plugin with commands or endpoints. Many a site's check, and many a BMC, takes 10 s to give up by itself.
pub const DEFAULT_TIMEOUT_WITH_REACH: Duration = Duration::from_secs(30);
/// The memory limit does not cover what the host copies out. A scrape of 512 devices is about 5 MiB.
pub const MAX_TRANSFER_BYTES: usize = 16 << 20;
/// Handles cost host memory, and those of files cost descriptors.
pub const MAX_HANDLES: usize = 1024;
pub const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// What ended a call early. The instance is unusable after it.
pub enum CallInterruption {
    Cpu(Duration),
    Timeout(Duration),
    Trap(wasmtime::Error),
}

pub struct CallLimits {
    pub cpu: Duration,
    pub timeout: Duration,
    /// The threads on which the guest's reads of files wait, if it may read any.
    pub file_pool: Option<Handle>,
}

impl CallLimits {
    /// Drives a call until it returns or passes a limit.
    ///
    /// Epochs only make the guest yield. CPU is counted here around each poll, so waiting for a thread costs it nothing.
    pub async fn enforce<T>(
        &self,
        activity: &PluginActivity,
        call: impl Future<Output = wasmtime::Result<T>>,
    ) -> Result<T, CallInterruption> {
        let mut call = pin!(call);
        let mut used = Duration::ZERO;
        let metered = std::future::poll_fn(|context| {
            // WASI does its reads on the blocking threads of whichever runtime is current.
            let _current = self.file_pool.as_ref().map(Handle::enter);
            let before = thread_cpu_time();
            let poll = call.as_mut().poll(context);
            let spent = thread_cpu_time().saturating_sub(before);
            used += spent;
            activity.add_cpu_time(spent);
            match poll {
                Poll::Pending if used > self.cpu => Poll::Ready(Err(CallInterruption::Cpu(self.cpu))),
                poll => poll.map_err(CallInterruption::Trap),
            }
        });
        tokio::time::timeout(self.timeout, metered).await.unwrap_or(Err(CallInterruption::Timeout(self.timeout)))
    }
}

fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}
