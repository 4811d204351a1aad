//! Runs work that may wait for the disk or a device away from the thread that answers requests.

use crate::Host;
use accelmon_core::jobs::{JobError, Jobs};
use std::time::Duration;
use tokio::sync::Semaphore;

/// Without a bound, every waiting request would hold a thread.
static THREADS: Semaphore = Semaphore::const_new(8);

pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    let permit = THREADS.acquire().await?;
    let task = tokio::task::spawn_blocking(move || {
        // The thread holds the permit, since it runs on even if the request is cancelled.
        let _permit = permit;
        work()
    });
    Ok(task.await?)
}

impl Host {
    /// Lets a write that is under way finish, so that what a caller is told has reached the disk. Where the disk is
    /// slow or stuck, this returns at once.
    pub(crate) async fn let_writes_finish(&self) {
        let write_id = self.saved.check_disk();
        while self.saved.is_about_to_finish(write_id) {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    pub(crate) async fn with_jobs<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Jobs) -> Result<T, JobError> + Send + 'static,
    ) -> Result<T, JobError> {
        let jobs = self.jobs.clone();
        run(move || work(&jobs)).await?
    }
}
