//! `accelmon job`.

mod print;
mod run;

use crate::client::{Client, ClientOptions};
use crate::output;
use accelmon_core::jobs::{Heading, Report};
use accelmon_core::units;
use accelmon_server::api::jobs::{self as api, JobName, Removal, Removed, StartJob};
use accelmon_server::device_list::DeviceList;
use std::process::ExitCode;
use std::time::Duration;

#[derive(clap::Subcommand)]
pub enum Job {
    /// Start collecting statistics under a name
    Start {
        name: String,
        #[command(flatten)]
        job_options: JobOptions,
        #[command(flatten)]
        options: ClientOptions,
    },
    /// Stop a job, and print its report
    Stop(ReportOptions),
    /// Print a job's report, so far if it is running
    Show {
        #[command(flatten)]
        report_options: ReportOptions,
        /// An earlier run of that name, by its number in `job list` [default: the latest]
        #[arg(long, value_name = "NUMBER")]
        run: Option<u32>,
    },
    /// List running and finished jobs
    List(ClientOptions),
    /// Forget every run of a job, running or not
    Remove {
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        name: Option<String>,
        /// Every job that you may change
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        options: ClientOptions,
    },
    /// Run a command as a job, print the report, and exit as the command did
    Run(run::RunJob),
}

#[derive(clap::Args)]
pub struct JobOptions {
    /// Such as 0,2-4
    #[arg(long, default_value = "all", value_name = "LIST")]
    devices: DeviceList,
    /// In place of --devices: ids, PCI addresses or device files, such as /dev/nvidia0,/dev/nvidia3
    #[arg(long, value_name = "NAMES", value_delimiter = ',', conflicts_with = "devices")]
    device_names: Vec<String>,
    /// Whom it runs for, as a label
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// The scheduler's partition or queue, as a label
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    /// Sample this often, if the daemon's own period is too long
    #[arg(long, value_name = "PERIOD", value_parser = units::parse_duration)]
    every: Option<Duration>,
}

#[derive(clap::Args)]
pub struct ReportOptions {
    name: String,
    /// Show each device's statistics too
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    options: ClientOptions,
}

impl Job {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Start { name, job_options, options } => {
                let heading = start(&mut Client::daemon(&options.common).await?, name, job_options, false).await?;
                show(&heading, &options, print::started)?;
            }
            Self::Stop(ReportOptions { name, verbose, options }) => {
                let report = stop(&mut Client::daemon(&options.common).await?, name).await?;
                show(&report, &options, |report| print::report(report, verbose))?;
            }
            Self::Show { report_options: ReportOptions { name, verbose, options }, run } => {
                let path =
                    format!("/api/v1/jobs/report?{}", serde_urlencoded::to_string(api::JobRunQuery { id: name, run })?);
                let report = Client::daemon(&options.common).await?.get(&path).await?;
                show(&report, &options, |report| print::report(report, verbose))?;
            }
            Self::List(options) => {
                show(&Client::daemon(&options.common).await?.get("/api/v1/jobs").await?, &options, print::list)?;
            }
            Self::Remove { name, options, .. } => {
                let removal = name.map_or(Removal::All, Removal::Id);
                let done: Removed =
                    Client::daemon(&options.common).await?.post("/api/v1/jobs/remove", &removal).await?;
                show(&done, &options, |done| output::lines(&format!("{} removed", done.removed)))?;
            }
            Self::Run(run) => return run.run().await,
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn start(client: &mut Client, id: String, job_options: JobOptions, until_exit: bool) -> anyhow::Result<Heading> {
    let JobOptions { devices, device_names, user, partition, every } = job_options;
    client.post("/api/v1/jobs/start", &StartJob { id, devices, every, device_names, user, partition, until_exit }).await
}

async fn stop(client: &mut Client, id: String) -> anyhow::Result<Report> {
    client.post("/api/v1/jobs/stop", &JobName { id }).await
}

fn show<T: serde::Serialize>(answer: &T, options: &ClientOptions, for_people: impl FnOnce(&T)) -> anyhow::Result<()> {
    if options.json {
        return output::json(answer);
    }
    for_people(answer);
    Ok(())
}
