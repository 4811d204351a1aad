//! `accelmon diag`.

mod history;
mod print;
mod progress;

use crate::client::{Client, ClientOptions, EngineNeeds};
use crate::output;
use accelmon_core::files::read_capped;
use accelmon_core::health::{TestResult, Verdict};
use accelmon_runtime::runs::{MAX_CONFIG_BYTES, RunEvent, RunRequest};
use accelmon_server::device_list::DeviceList;
use anyhow::Context;
use progress::ProgressLine;
use serde_json::json;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_help = "Exits 2 on any fail, else 1 on any warn, else 3 if something could not be checked, else 0.")]
pub struct Diag {
    #[command(subcommand)]
    history: Option<history::HistoryCommand>,
    /// Run only this test, whatever its level; may be repeated
    #[arg(long = "test", value_name = "NAME", value_delimiter = ',')]
    tests: Vec<String>,
    #[command(flatten)]
    run: RunOptions,
    #[command(flatten)]
    options: ClientOptions,
}

#[derive(clap::Args)]
pub struct RunOptions {
    /// How thorough to be: 1 takes seconds, 2 up to two minutes, and 3 up to fifteen
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=3))]
    level: u8,
    /// Such as 0,2-4
    #[arg(long, default_value = "all", value_name = "LIST")]
    pub devices: DeviceList,
    /// Load devices even if somebody else may be using them
    #[arg(long)]
    force: bool,
    /// A file for the tests that take one, such as RVS's YAML for stress
    #[arg(long, value_name = "FILE")]
    test_config: Option<PathBuf>,
    /// Show each test's measurements
    #[arg(long, short)]
    verbose: bool,
}

impl Diag {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        if let Some(history) = self.history {
            return history.run().await;
        }
        let mut client = Client::open(&self.options.common, EngineNeeds::AllReadings).await?;
        Ok(exit_code(self.run.diagnose(&mut client, self.tests, self.options.json).await?))
    }
}

impl RunOptions {
    /// Runs the tests, prints their results, and returns the verdict on them all.
    pub async fn diagnose(&self, client: &mut Client, tests: Vec<String>, json: bool) -> anyhow::Result<Verdict> {
        let read = |path: &Path| read_config(path).with_context(|| format!("cannot read {}", path.display()));
        let config = self.test_config.as_deref().map(read).transpose()?;
        let request =
            RunRequest { level: self.level, tests, devices: self.devices.0.clone(), force: self.force, config };
        let mut events = client.stream("/api/v1/diag", &request).await?;
        let mut results = Vec::new();
        let mut progress = ProgressLine::new();
        loop {
            match events.next().await? {
                RunEvent::Progress { test, device, fraction, message } => {
                    progress.advance(&test, device, fraction, &message)
                }
                RunEvent::Result(result) => {
                    progress.finish(&result);
                    results.push(result);
                }
                RunEvent::Done => break,
            }
        }
        drop(progress);
        results.sort_by(TestResult::by_test_and_device);
        let verdict = Verdict::overall(results.iter().map(|result| result.verdict));
        if json {
            output::json(&json!({"verdict": verdict, "results": results}))?;
        } else if results.is_empty() {
            output::note("Nothing was checked: there is no device, or no test at this level. See `accelmon doctor`.");
        } else {
            print::results(&results, self.verbose);
        }
        Ok(verdict)
    }
}

fn read_config(path: &Path) -> anyhow::Result<String> {
    String::from_utf8(read_capped(path, MAX_CONFIG_BYTES as u64)?).context("it is not UTF-8")
}

pub fn exit_code(verdict: Verdict) -> ExitCode {
    ExitCode::from(verdict.status())
}
