//! Runs work that may wait for the disk or a device away from the thread that answers requests.

use crate::Host;
use accelmon_core::jobs::{JobError, Jobs};
use tokio::sync::Semaphore;

/// Without a bound, every waiting request would hold a thread.
static THREADS: Semaphore = Semaphore::const_new(8);

pub async fn run<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    let turn = THREADS.acquire().await?;
    Ok(tokio::task::spawn_blocking(move || (work(), turn).0).await?)
}

impl Host {
    pub(crate) async fn with_jobs<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Jobs) -> Result<T, JobError> + Send + 'static,
    ) -> Result<T, JobError> {
        let jobs = self.jobs.clone();
        run(move || work(&jobs)).await?
    }
}
