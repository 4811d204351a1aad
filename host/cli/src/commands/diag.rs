//! `accelmon diag`.

use super::UNCHECKED;
use crate::client::{Client, ClientOptions, Needs};
use crate::output;
use accelmon_runtime::diagnostic::{Event, Request, TestResult, Verdict};
use accelmon_server::device_list::DeviceList;
use serde_json::json;
use std::io::IsTerminal;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "Exits 2 on any fail, else 1 on any warn, else 3 if something could not be checked, else 0.")]
pub struct Diag {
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
    /// How thorough to be
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=3))]
    level: u8,
    /// Such as 0,2-4
    #[arg(long, default_value = "all", value_name = "LIST")]
    pub devices: DeviceList,
    /// Load devices even if somebody else may be using them
    #[arg(long)]
    force: bool,
    /// Show each test's measurements
    #[arg(long, short)]
    verbose: bool,
}

impl Diag {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut client = Client::open(&self.options.common, Needs::AllReadings).await?;
        Ok(exit_code(self.run.diagnose(&mut client, self.tests, self.options.json).await?))
    }
}

impl RunOptions {
    /// Runs the tests, prints their results, and returns the verdict on them all.
    pub async fn diagnose(&self, client: &mut Client, tests: Vec<String>, json: bool) -> anyhow::Result<Verdict> {
        let request = Request { level: self.level, tests, devices: self.devices.0.clone(), force: self.force };
        let (mut events, mut results) = (client.stream("/api/v1/diag", &request).await?, Vec::new());
        loop {
            match events.next().await? {
                Event::Progress { test, device, fraction, message } if std::io::stderr().is_terminal() => {
                    output::note(&format!(
                        "{test} on {}: {:.0}% {message}",
                        output::device(device, &None),
                        fraction * 100.0
                    ));
                }
                Event::Progress { .. } => {}
                Event::Result(result) => results.push(result),
                Event::Done => break,
            }
        }
        results.sort_by(|a, b| (&a.test, a.device).cmp(&(&b.test, b.device)));
        let verdict = overall(&results);
        if json {
            output::json(&json!({"verdict": verdict, "results": results}))?;
        } else if results.is_empty() {
            output::note("Nothing was checked: there is no device, or no test at this level. See `accelmon doctor`.");
        } else {
            print(&results, self.verbose);
        }
        Ok(verdict)
    }
}

/// `Skip` if nothing was checked.
fn overall(results: &[TestResult]) -> Verdict {
    let by_weight = [Verdict::Fail, Verdict::Warn, Verdict::Error, Verdict::Pass];
    by_weight
        .into_iter()
        .find(|&verdict| results.iter().any(|result| result.verdict == verdict))
        .unwrap_or(Verdict::Skip)
}

pub fn exit_code(verdict: Verdict) -> ExitCode {
    ExitCode::from(match verdict {
        Verdict::Pass => 0,
        Verdict::Warn => 1,
        Verdict::Fail => 2,
        Verdict::Error | Verdict::Skip => UNCHECKED,
    })
}

fn print(results: &[TestResult], verbose: bool) {
    let mut rows = Vec::new();
    let mut explained: Vec<(&str, &str)> = Vec::new();
    for result in results {
        let (cause, details) = result.reason.split_once('\n').unwrap_or((&result.reason, ""));
        rows.push(vec![
            result.test.clone(),
            output::device(result.device, &None),
            result.verdict.to_string().to_uppercase(),
            cause.into(),
        ]);
        let measurements = result.measurements.iter().filter(|_| verbose);
        let measured = measurements
            .map(|measured| format!("{} = {}", measured.name, output::quantity(measured.value, &measured.unit)));
        let notes = result.action.iter().map(|action| format!("-> {action}")).chain(measured);
        rows.extend(notes.map(|note| vec![String::new(), String::new(), String::new(), note]));
        // A crash's backtrace is the same on every device.
        if !details.is_empty() && explained.last().is_none_or(|(test, _)| *test != result.test) {
            explained.push((&result.test, &result.reason));
        }
    }
    output::table(&["TEST", "DEVICE", "VERDICT", "REASON"], rows);
    explained.iter().for_each(|(test, reason)| output::section(&format!("{test}:"), reason));
    let counts = [Verdict::Pass, Verdict::Warn, Verdict::Fail, Verdict::Skip, Verdict::Error]
        .map(|verdict| format!("{} {verdict}", results.iter().filter(|result| result.verdict == verdict).count()));
    output::lines(&format!("\n{}", counts.join(", ")));
}
