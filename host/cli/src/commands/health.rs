//! `accelmon health`.

use super::diag::exit_code;
use crate::client::{Client, ClientOptions, EngineNeeds};
use crate::output;
use accelmon_core::health::{Coverage, Incident, Severity, TestResult, Verdict};
use accelmon_server::api::health::{Acknowledgement, HealthReport, OnDevice};
use std::process::ExitCode;
use strum::VariantArray;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
#[command(after_help = "Exits 2 on any fail, else 1 on any warn, else 3 if something could not be checked, else 0.")]
pub struct Health {
    #[command(subcommand)]
    action: Option<Action>,
    /// Also list the incidents that have closed
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    options: ClientOptions,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Close an incident. It opens again if its cause is still there
    Ack {
        id: u64,
        #[command(flatten)]
        options: ClientOptions,
    },
}

impl Health {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        if let Some(Action::Ack { id, options }) = self.action {
            let closed: Incident =
                Client::daemon(&options.common).await?.post("/api/v1/health/ack", &Acknowledgement { id }).await?;
            if options.json {
                output::json(&closed)?;
            } else {
                output::lines(&format!("incident {id} is acknowledged"));
            }
            return Ok(ExitCode::SUCCESS);
        }
        let mut client = Client::open(&self.options.common, EngineNeeds::Health).await?;
        let report: HealthReport = client.get(&format!("/api/v1/health?closed={}", self.all)).await?;
        if self.options.json {
            output::json(&report)?;
        } else {
            print(&report);
        }
        Ok(exit_code(report.verdict))
    }
}

fn print(report: &HealthReport) {
    output::table(&["CHECK", "RESULTS"], report.checks.chunk_by(|a, b| a.test == b.test).map(check_row));
    if !report.incidents.is_empty() {
        output::lines("");
        let header = ["INCIDENT", "SEVERITY", "DEVICE", "CHECK", "OPENED", "CLOSES", "REASON"];
        output::table(&header, report.incidents.iter().flat_map(|incident| incident_rows(incident, &report.checks)));
    }
    let summary = match report.verdict {
        Verdict::Pass if report.coverage.skipped.is_empty() => "The node is healthy.",
        Verdict::Pass => "The node is healthy as far as it was checked.",
        Verdict::Warn => "The node has a warning.",
        Verdict::Fail => "The node has a failure.",
        Verdict::Error => "No incident is open, but not everything could be checked.",
        Verdict::Skip => "Nothing was checked; `accelmon doctor` says why.",
    };
    output::lines(&format!("\n{summary}\n{}", coverage(&report.coverage)));
}

fn coverage(Coverage { checked, skipped, unchecked }: &Coverage) -> String {
    let all = checked.len() + skipped.len() + unchecked.len();
    let mut text = format!("{} of {all} checks gave a verdict.", checked.len());
    for (heading, names) in [("Could not tell", unchecked), ("Not applicable here", skipped)] {
        if !names.is_empty() {
            text += &format!(" {heading}: {}.", names.join(", "));
        }
    }
    text
}

/// Counts the verdicts, and gives a reason where the incidents do not.
fn check_row(results: &[TestResult]) -> Vec<String> {
    let mut counts = Vec::new();
    for &verdict in Verdict::VARIANTS.iter().rev() {
        let alike: Vec<_> = results.iter().filter(|result| result.verdict == verdict).collect();
        let Some(first) = alike.first() else { continue };
        let reason = first.reason.lines().next().filter(|_| matches!(verdict, Verdict::Error | Verdict::Skip));
        let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        counts.push(format!("{} {verdict}{reason}", alike.len()));
    }
    vec![results[0].test.clone(), counts.join(", ")]
}

fn incident_rows(OnDevice { device, item: incident }: &OnDevice<Incident>, checks: &[TestResult]) -> Vec<Vec<String>> {
    // A failure stays when its check or its device has gone.
    let is_gone = device.is_none() && incident.device_id.is_some();
    let is_checked = incident.problem.severity == Severity::Warn
        || !is_gone && checks.iter().any(|result| result.test == incident.check);
    let closes = match (incident.closed, incident.problem.lasting) {
        (Some(time), _) => format!("{} {}", if incident.acknowledged { "acked" } else { "over" }, output::time(time)),
        (None, true) if incident.problem.until_tested => "on ack or diag".into(),
        (None, true) => "on ack".into(),
        (None, false) if !is_checked => "on ack".into(),
        (None, false) => "by itself".into(),
    };
    let row = vec![
        incident.id.to_string(),
        incident.problem.severity.to_string().to_uppercase(),
        output::device(*device, &incident.device_id),
        incident.check.clone(),
        output::time(incident.opened),
        closes,
        incident.problem.reason.clone(),
    ];
    let mut rows = vec![row];
    if let (Some(action), None) = (&incident.problem.action, incident.closed) {
        rows.push([vec![String::new(); 6], vec![format!("-> {action}")]].concat());
    }
    rows
}
