//! Runs one plugin's commands and requests off the guests' threads, and bounds how many and how often.

use accelmon_worker::command::timed_out;
use anyhow::Context;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, Semaphore, oneshot};
use tokio::time::{Instant, sleep_until};

/// As many as a diagnostic has instances at once.
const MAX_AT_ONCE: usize = 16;
/// What a program or a server spends is not in the guest's CPU limit, so calls are paced once a burst is used up.
const BURST: u32 = 100;
const PACE: Duration = Duration::from_millis(50);

pub struct Throttle {
    slots: Arc<Semaphore>,
    /// When the calls so far would have ended, had each taken [`PACE`].
    paced_until: Mutex<Instant>,
}

impl Throttle {
    pub fn new() -> Self {
        Self { slots: Arc::new(Semaphore::new(MAX_AT_ONCE)), paced_until: Mutex::new(Instant::now()) }
    }

    /// Waiting for a turn counts towards `timeout`. `work` must end by itself, since its thread cannot be stopped.
    pub async fn call<T: Send + 'static>(
        &self,
        timeout: Duration,
        work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let calling = async {
            self.wait_for_pace().await;
            let slot = self.slots.clone().acquire_owned().await?;
            let (finished, outcome) = oneshot::channel();
            // The thread holds the slot, so a call that was given up still counts for as long as it costs anything.
            let thread = std::thread::Builder::new().name("reach".into()).spawn(move || {
                finished.send(work()).ok();
                drop(slot);
            });
            thread.context("cannot start a thread")?;
            outcome.await?
        };
        tokio::time::timeout(timeout, calling).await.unwrap_or_else(|_| Err(timed_out(timeout)))
    }

    async fn wait_for_pace(&self) {
        // The lock is held while waiting, so callers take turns, and one that gives up has used none.
        let mut paced_until = self.paced_until.lock().await;
        let now = Instant::now();
        let wait = paced_until.saturating_duration_since(now).saturating_sub(PACE * BURST);
        if !wait.is_zero() {
            sleep_until(now + wait).await;
        }
        *paced_until = now.max(*paced_until) + PACE;
    }
}
