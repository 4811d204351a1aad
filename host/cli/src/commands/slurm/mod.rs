//! `accelmon slurm`: what the scripts of `deploy/slurm` run.

mod drain;
mod gres;
mod jobs;
mod peers;

use crate::config::Common;
use accelmon_core::units;
use clap::builder::NonEmptyStringValueParser;
use peers::{Cluster, Daemon};
use std::process::ExitCode;
use std::time::Duration;

#[derive(clap::Args)]
pub struct Slurm {
    #[command(subcommand)]
    hook: Hook,
}

#[derive(clap::Subcommand)]
enum Hook {
    /// Start a job on the devices that Slurm has given it
    Prolog {
        #[command(flatten)]
        job: jobs::JobAllocation,
        #[command(flatten)]
        options: HookOptions,
    },
    /// Stop a job, and drain the node if its hardware has failed
    Epilog {
        /// Slurm's id of the job
        #[arg(long, env = "SLURM_JOB_ID", value_name = "ID")]
        job: String,
        #[command(flatten)]
        policy: drain::DrainOptions,
        #[command(flatten)]
        options: HookOptions,
    },
    /// Drain or undrain the node, and stop the jobs whose epilog was missed
    HealthCheck {
        #[command(flatten)]
        policy: drain::DrainOptions,
        #[command(flatten)]
        options: HookOptions,
    },
}

#[derive(clap::Args)]
struct HookOptions {
    /// Slurm's name for this node
    #[arg(long, env = "SLURMD_NODENAME", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    node: String,
    /// How long to wait for each answer, from the daemon or from Slurm
    #[arg(long, env = "ACCELMON_SLURM_TIMEOUT", default_value = "5s", value_name = "TIME")]
    #[arg(value_parser = units::parse_duration)]
    timeout: Duration,
    #[command(flatten, next_help_heading = "Where to read from")]
    common: Common,
}

impl Slurm {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self.hook {
            Hook::Prolog { job, .. } if job.is_empty() => {}
            Hook::Prolog { job, options } => {
                let (mut daemon, cluster) = options.connect().await?;
                jobs::start(&mut daemon, &cluster, job).await?;
            }
            Hook::Epilog { job, policy, options } => {
                let (mut daemon, cluster) = options.connect().await?;
                let running = jobs::RunningJobs::ask(&mut daemon).await?;
                // Check for faults even if stopping the job failed, since a fault must keep the next job away.
                let stopped = running.stop(&mut daemon, &job).await;
                policy.drain_if_failed(&mut daemon, &cluster).await.and(stopped)?;
            }
            Hook::HealthCheck { policy, options } => {
                let (mut daemon, cluster) = options.connect().await?;
                let running = jobs::RunningJobs::ask(&mut daemon).await?;
                let steered = policy.drain_or_undrain(&mut daemon, &cluster).await;
                steered.and(running.stop_ended(&mut daemon, &cluster).await)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl HookOptions {
    async fn connect(self) -> anyhow::Result<(Daemon, Cluster)> {
        Ok((Daemon::connect(&self.common, self.timeout).await?, Cluster { node: self.node, timeout: self.timeout }))
    }
}
