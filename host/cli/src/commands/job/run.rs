//! `accelmon job run`: a job that lasts as long as a command.

use super::{JobOptions, print, show, start, stop};
use crate::child::Signals;
use crate::client::{Client, ClientOptions, EngineNeeds};
use crate::config::Common;
use crate::output;
use accelmon_core::jobs::Report;
use std::ffi::OsString;
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

/// How long to keep trying to connect, in case the daemon is restarting just as the command ends.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct RunJob {
    /// The job's name [default: run-TIME-PID]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    job_options: JobOptions,
    /// Show each device's statistics too
    #[arg(long, short)]
    verbose: bool,
    /// Print no report, and leave the output to the command
    #[arg(long, short, conflicts_with_all = ["verbose", "json"])]
    quiet: bool,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: ClientOptions,
}

impl RunJob {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        let name = self.name.unwrap_or_else(|| format!("run-{now}-{}", std::process::id()));
        let mut client = Client::open(&self.options.common, EngineNeeds::Devices).await?;
        let mut signals = Signals::catch()?;
        start(&mut client, name.clone(), self.job_options, true).await?;
        let code = signals.run(&self.command, &[]).await;
        match finish(client, &self.options.common, name.clone()).await {
            Ok(_) if self.quiet => {}
            Ok(report) => show(&report, &self.options, |report| print::report(report, self.verbose))?,
            Err(error) => output::note(&format!("accelmon: cannot stop job {name:?}: {error:#}")),
        }
        Ok(ExitCode::from(code))
    }
}

async fn finish(mut client: Client, common: &Common, name: String) -> anyhow::Result<Report> {
    // The daemon closes an idle connection, so connect again after the command.
    if matches!(client, Client::Daemon(_)) {
        let deadline = Instant::now() + DAEMON_TIMEOUT;
        client = loop {
            match Client::daemon(common).await {
                Err(_) if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(100)).await,
                connected => break connected?,
            }
        };
    }
    stop(&mut client, name).await
}
