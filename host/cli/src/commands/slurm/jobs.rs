//! Keeps the daemon's jobs in step with Slurm's.

use super::gres;
use super::peers::{Cluster, Daemon};
use crate::output;
use accelmon_core::DeviceIndex;
use accelmon_core::jobs::{Heading, Report};
use accelmon_server::api::devices::ListedDevice;
use accelmon_server::api::jobs::{JobName, StartJob};
use anyhow::Context;
use std::collections::BTreeMap;

/// What slurmd tells a prolog.
#[derive(clap::Args)]
pub struct JobAllocation {
    /// Slurm's id of the job
    #[arg(long, env = "SLURM_JOB_ID", value_name = "ID")]
    job: String,
    /// Whose job it is
    #[arg(long, env = "SLURM_JOB_USER", value_name = "NAME")]
    user: Option<String>,
    /// The partition that it runs in
    #[arg(long, env = "SLURM_JOB_PARTITION", value_name = "NAME")]
    partition: String,
    /// Slurm's indexes of its GPUs on this node
    #[arg(long, env = "SLURM_JOB_GPUS", value_name = "LIST")]
    gpus: Option<String>,
    /// The same GPUs, by UUID where Slurm knows one
    #[arg(long, env = "CUDA_VISIBLE_DEVICES", value_name = "LIST")]
    visible: Option<String>,
}

impl JobAllocation {
    pub fn is_empty(&self) -> bool {
        self.gpus.as_ref().is_none_or(String::is_empty)
    }
}

pub async fn start(daemon: &mut Daemon, cluster: &Cluster, allocation: JobAllocation) -> anyhow::Result<()> {
    let JobAllocation { job, user, partition, gpus, visible } = allocation;
    let RunningJobs(mut others) = RunningJobs::ask(daemon).await?;
    // The name may still be in use, by this job before it was requeued or by a user's own job. Usually it is not, and
    // then stopping fails harmlessly.
    stop(daemon, &job).await.ok();
    others.remove(&job);

    let starting = async {
        let device_names = gres::device_names(cluster, &gpus.unwrap_or_default(), &visible.unwrap_or_default()).await?;
        let start = StartJob { id: job.clone(), device_names, user, partition: Some(partition), ..StartJob::default() };
        daemon.post::<Heading>("/api/v1/jobs/start", &start).await
    };
    let heading = starting.await.with_context(|| format!("job {job} gets no report"))?;

    // Every node of a job runs this at once, so the controller is asked only when something looks left over.
    others.retain(|_, devices| devices.iter().any(|device| heading.device_indexes.contains(device)));
    RunningJobs(others).stop_ended(daemon, cluster).await
}

/// The running jobs that a prolog started, with their devices.
pub struct RunningJobs(BTreeMap<String, Vec<DeviceIndex>>);

impl RunningJobs {
    pub async fn ask(daemon: &mut Daemon) -> anyhow::Result<Self> {
        let mut jobs = BTreeMap::<_, Vec<_>>::new();
        for device in daemon.get::<Vec<ListedDevice>>("/api/v1/devices").await? {
            // Jobs that people start have no partition, though their names may be numbers too.
            for job in device.owners.into_iter().filter_map(|owner| owner.partition.and(owner.job)) {
                jobs.entry(job).or_default().push(device.index);
            }
        }
        Ok(Self(jobs))
    }

    pub async fn stop(&self, daemon: &mut Daemon, job: &str) -> anyhow::Result<()> {
        if self.0.contains_key(job) { stop(daemon, job).await } else { Ok(()) }
    }

    /// Stops those of these jobs that Slurm no longer runs.
    ///
    /// The list came from the daemon before Slurm is asked, so a job that starts in between is not mistaken for ended.
    pub async fn stop_ended(&self, daemon: &mut Daemon, cluster: &Cluster) -> anyhow::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let arguments = ["--noheader", "--all", "--local", "--format=%A", "--nodelist", &cluster.node];
        let current = cluster.run("squeue", &arguments).await?.stdout;
        for job in self.0.keys().filter(|job| !current.lines().any(|line| line.trim() == *job)) {
            stop(daemon, job).await?;
            output::note(&format!("job {job} had ended without its epilog, and is now stopped"));
        }
        Ok(())
    }
}

async fn stop(daemon: &mut Daemon, job: &str) -> anyhow::Result<()> {
    daemon.post::<Report>("/api/v1/jobs/stop", &JobName { id: job.into() }).await.map(drop)
}
