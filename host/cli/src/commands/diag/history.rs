//! `accelmon diag list` and `accelmon diag show`.

use super::print;
use crate::client::{Client, ClientOptions, EngineNeeds};
use crate::output;
use accelmon_runtime::runs::{FinishedRun, RunHeading};
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum HistoryCommand {
    /// List the saved runs
    List {
        #[command(flatten)]
        options: ClientOptions,
    },
    /// Show a saved run's results
    Show {
        id: u64,
        /// Show each test's measurements
        #[arg(long, short)]
        verbose: bool,
        #[command(flatten)]
        options: ClientOptions,
    },
}

impl HistoryCommand {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let (Self::List { options } | Self::Show { options, .. }) = &self;
        // Without a daemon, runs are saved only where --state names a folder.
        let mut client = match options.common.state {
            Some(_) => Client::open(&options.common, EngineNeeds::Devices).await?,
            None => Client::daemon(&options.common).await?,
        };
        if let Self::Show { id, verbose, .. } = self {
            let run: FinishedRun = client.get(&format!("/api/v1/diag/runs/{id}")).await?;
            if options.json {
                output::json(&run)?;
            } else {
                print_headings(&[run.heading]);
                output::lines("");
                print::results(&run.results, verbose);
            }
        } else {
            let headings: Vec<RunHeading> = client.get("/api/v1/diag/runs").await?;
            if options.json { output::json(&headings)? } else { print_headings(&headings) }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print_headings(headings: &[RunHeading]) {
    let rows = headings.iter().map(|run| {
        let all_or = |items: Vec<String>| if items.is_empty() { "all".into() } else { items.join(",") };
        let left_out = format!("{} results left out", run.left_out);
        let notes = [(!run.finished, "stopped"), (run.request.force, "forced"), (run.left_out > 0, &left_out)];
        vec![
            run.id.to_string(),
            output::time(run.started),
            format!("{:.1} s", run.seconds),
            run.request.level.to_string(),
            all_or(run.request.tests.clone()),
            all_or(run.request.devices.iter().flatten().map(ToString::to_string).collect()),
            run.verdict.to_string().to_uppercase(),
            notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect::<Vec<_>>().join(", "),
        ]
    });
    output::table(&["RUN", "STARTED", "TOOK", "LEVEL", "TESTS", "DEVICES", "VERDICT", "NOTE"], rows);
}
