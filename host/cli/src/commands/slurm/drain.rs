//! Drains the node for a failure, and undrains it afterwards. The reason that Slurm keeps says whose drain it is.

use super::peers::{Cluster, Daemon};
use crate::output;
use accelmon_core::health::{Coverage, DrainRule, Incident, Severity, TestResult, Verdict};
use accelmon_core::state::STATE_CHECK;
use accelmon_core::text::{clip, printable};
use accelmon_runtime::PluginList;
use accelmon_server::api::health::{HealthReport, OnDevice};
use anyhow::Context;
use std::time::{Duration, Instant};

const REASON_START: &str = "accelmon: ";
const BEFORE_INCIDENT: &str = " (incident ";
/// What a slow reboot leaves in the reason of a node that has since come back.
const SLURMS_OWN_REASONS: [&str; 2] = ["Not responding", "Node unexpectedly rebooted"];
const LAST_REPORT: &str = "/api/v1/health?closed=true";
const PRESENCE: &str = "presence";
/// By default, a dead device has failed within this time.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(12);
const MAX_REASON_BYTES: usize = 200;

#[derive(clap::Args)]
pub struct DrainOptions {
    /// Plugins whose failures drain the node, as the built-ins' do
    #[arg(long, env = "ACCELMON_SLURM_DRAIN_ON", value_name = "NAMES", value_delimiter = ',')]
    drain_on: Vec<String>,
}

/// Whether the node is out of service, and by whose doing.
#[derive(Debug, PartialEq)]
enum DrainState {
    None,
    Ours { check: String, incident: u64 },
    Other,
}

struct Failures {
    open: Vec<OnDevice<Incident>>,
    /// The failures that have closed, or become warnings.
    over: Vec<OnDevice<Incident>>,
    has_lost_state: bool,
    /// A device has just stopped answering, or the kernel log has not been read to its end.
    is_unsettled: bool,
    /// A check that could drain the node is still at its fresh round, as a slow script may be.
    awaits_check: bool,
    coverage: Coverage,
    rule: DrainRule,
}

impl DrainOptions {
    /// Leaves the controller alone while all is well.
    pub async fn drain_if_failed(self, daemon: &mut Daemon, cluster: &Cluster) -> anyhow::Result<()> {
        let deadline = Instant::now() + SILENCE_TIMEOUT;
        let mut failures = self.fresh_failures(daemon).await?;
        // The checks may be about to find a failure, which must keep the next job away too.
        while failures.cause().is_none()
            && (failures.is_unsettled || failures.awaits_check)
            && Instant::now() < deadline
        {
            tokio::time::sleep(Duration::from_secs(1)).await;
            failures = if failures.is_unsettled {
                self.fresh_failures(daemon).await?
            } else {
                let report = daemon.get(LAST_REPORT).await?;
                self.failures(daemon, report).await?
            };
        }
        match failures.cause() {
            Some(cause) if drain_state(cluster).await? == DrainState::None => drain(cluster, cause).await,
            _ => Ok(()),
        }
    }

    pub async fn drain_or_undrain(self, daemon: &mut Daemon, cluster: &Cluster) -> anyhow::Result<()> {
        let failures = self.fresh_failures(daemon).await?;
        match (drain_state(cluster).await?, failures.cause()) {
            (DrainState::Other, _) | (DrainState::None, None) => Ok(()),
            // The drain stays while its incident is open, even if a file has since replaced the built-in that found it.
            (DrainState::Ours { check, incident }, _) if has(&failures.open, &check, incident) => Ok(()),
            (_, Some(cause)) => drain(cluster, cause).await,
            (DrainState::Ours { check, incident }, None) => match failures.obstacle(&check, incident) {
                Some(obstacle) => {
                    output::note(&format!("node {} stays drained, since {obstacle}", cluster.node));
                    Ok(())
                }
                // RESUME would also bring back a node that is down.
                None => update(cluster, &["State=UNDRAIN"]).await,
            },
        }
    }

    async fn fresh_failures(&self, daemon: &mut Daemon) -> anyhow::Result<Failures> {
        // A fault that ended the job a moment ago has not been seen by the scheduled checks yet.
        let report: HealthReport = match daemon.post("/api/v1/health/check", &()).await {
            Ok(report) => report,
            Err(error) => {
                output::note(&format!("going by the last scheduled checks, since fresh ones failed: {error:#}"));
                daemon.get(LAST_REPORT).await?
            }
        };
        self.failures(daemon, report).await
    }

    async fn failures(&self, daemon: &mut Daemon, report: HealthReport) -> anyhow::Result<Failures> {
        let has_lost_state =
            report.incidents.iter().any(|OnDevice { item, .. }| item.check == STATE_CHECK && item.closed.is_none());
        let (open, mut over): (Vec<_>, Vec<_>) =
            report.incidents.into_iter().partition(|incident| incident.item.is_open_failure());
        // After a loss of the state, new incidents get the old numbers. One that was never a failure drained nothing.
        over.retain(|OnDevice { item, .. }| item.problem.severity == Severity::Fail || item.changed.is_some());
        let mut rule = daemon.get::<PluginList>("/api/v1/plugins").await?.drain_rule();
        self.drain_on.iter().for_each(|check| rule.trust(check));
        let is_silent_device = |result: &TestResult| {
            result.test == PRESENCE && result.device.is_some() && result.verdict == Verdict::Error
        };
        let is_unsettled = report.catching_up || report.checks.iter().any(is_silent_device);
        let awaits_check = report.still_running.iter().any(|check| rule.trusts(check));
        Ok(Failures { open, over, has_lost_state, is_unsettled, awaits_check, coverage: report.coverage, rule })
    }
}

impl Failures {
    fn cause(&self) -> Option<&OnDevice<Incident>> {
        self.open.iter().find(|incident| self.rule.drains(&incident.item))
    }

    /// Why the drain for this incident must stay although no failure is open.
    fn obstacle(&self, check: &str, incident: u64) -> Option<String> {
        if let Some(unchecked) = self.rule.unchecked_draining_check(&self.coverage) {
            return Some(format!("{unchecked} could not be checked"));
        }
        (self.has_lost_state || !has(&self.over, check, incident))
            .then(|| format!("the daemon has no record that incident {incident} is over; undrain it by hand"))
    }
}

fn has(incidents: &[OnDevice<Incident>], check: &str, id: u64) -> bool {
    incidents.iter().any(|incident| incident.item.id == id && incident.item.check == check)
}

async fn drain(cluster: &Cluster, OnDevice { device, item }: &OnDevice<Incident>) -> anyhow::Result<()> {
    let place = item.device_id.as_ref().map(|_| format!(" on device {}", output::device(*device, &item.device_id)));
    let why = clip(&printable(item.problem.reason.lines().next().unwrap_or_default()), MAX_REASON_BYTES);
    let reason =
        format!("{REASON_START}{}{}: {why}{BEFORE_INCIDENT}{})", item.check, place.unwrap_or_default(), item.id);
    update(cluster, &["State=DRAIN", &format!("Reason={reason}")]).await
}

async fn update(cluster: &Cluster, changes: &[&str]) -> anyhow::Result<()> {
    cluster.run("scontrol", &[&["update", &format!("NodeName={}", cluster.node)], changes].concat()).await?;
    output::note(&format!("node {} now has {}", cluster.node, changes.join(" ")));
    Ok(())
}

async fn drain_state(cluster: &Cluster) -> anyhow::Result<DrainState> {
    let shown = cluster.run("scontrol", &["--all", "show", "node", &cluster.node]).await?.stdout;
    parse_drain_state(&shown).context("`scontrol show node` gives no State")
}

fn parse_drain_state(shown: &str) -> Option<DrainState> {
    let value = |key| shown.lines().find_map(|line| line.trim_start().strip_prefix(key));
    let states = value("State=")?.split(' ').next()?;
    let is = |state| states.split('+').any(|flag| flag.starts_with(state));
    Some(match value("Reason=").and_then(our_incident) {
        // Each of these comes with a reason of its own, or needs the drain that it has.
        _ if is("DOWN") || is("FAIL") || is("REBOOT") || is("INVALID") => DrainState::Other,
        _ if !is("DRAIN") => DrainState::None,
        Some((check, incident)) => DrainState::Ours { check, incident },
        None => DrainState::Other,
    })
}

/// An admin who adds to our reason has taken the drain over. Slurm itself adds ` [user@time]`, and since 23.02 also
/// its own reason for having marked the node as down.
fn our_incident(reason: &str) -> Option<(String, u64)> {
    let (start, end) = reason.strip_prefix(REASON_START)?.rsplit_once(BEFORE_INCIDENT)?;
    let check = start.split([' ', ':']).next()?;
    let (incident, additions) = end.split_once(')')?;
    let (additions, stamp) = additions.split_once(" [")?;
    let mut added_reasons = additions.split(" : ");
    let is_slurms = added_reasons.next() == Some("") && added_reasons.all(|added| SLURMS_OWN_REASONS.contains(&added));
    Some((check.into(), incident.parse().ok()?)).filter(|_| is_slurms && !stamp.contains('['))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drain_is_ours_only_while_its_reason_is_untouched() {
        let ours = "accelmon: ecc on device 2: see [1] (incident 4) (incident 7)";
        let cases = [
            ("MIXED", None, DrainState::None),
            ("IDLE+POWERED_DOWN", None, DrainState::None),
            ("MIXED+DRAIN", Some(ours.into()), DrainState::Ours { check: "ecc".into(), incident: 7 }),
            (
                "IDLE+DRAIN",
                Some(format!("{ours} : Not responding")),
                DrainState::Ours { check: "ecc".into(), incident: 7 },
            ),
            ("IDLE+DRAIN", Some(format!("{ours} : Not responding : Kill task failed")), DrainState::Other),
            ("DOWN+DRAIN+NOT_RESPONDING", Some(format!("{ours} : Not responding")), DrainState::Other),
            ("IDLE+DRAIN", Some(format!("{ours}, keep for repair")), DrainState::Other),
            ("IDLE+DRAIN", Some(format!("{ours} [keep]")), DrainState::Other),
            ("IDLE+DRAIN", Some("accelmon: being upgraded".into()), DrainState::Other),
            ("IDLE+DRAIN+REBOOT_REQUESTED", Some(ours.into()), DrainState::Other),
            ("DOWN+NOT_RESPONDING", Some("Not responding".into()), DrainState::Other),
        ];
        for (state, reason, expected) in cases {
            let reason = reason.map(|reason| format!("   Reason={reason} [root@2026-01-01T00:00:00]\n"));
            let shown = format!("NodeName=n1\n   State={state} ThreadsPerCore=1\n{}", reason.unwrap_or_default());
            assert_eq!(parse_drain_state(&shown), Some(expected), "{shown}");
        }
    }
}
