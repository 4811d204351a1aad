//! The panes about the whole node.

use super::pane_text::{BAD, PLAIN, PaneText, QUIET, STRONG, WARNING};
use super::verdict_style;
use crate::commands::top::navigation::Pane;
use crate::commands::top::poller::Overview;
use crate::output::{self, quantity};
use accelmon_core::DeviceIndex;
use accelmon_core::driver::FindingLevel;
use accelmon_core::health::{Incident, Severity, Verdict};
use accelmon_core::jobs::JobList;
use accelmon_core::text::clip;
use accelmon_runtime::{PluginList, PluginState, PluginStatus};
use accelmon_server::api::devices::ListedDevice;
use accelmon_server::api::health::{HealthReport, OnDevice};
use ratatui::style::Style;
use std::time::Duration;

/// One long name must not push every row's other columns off the screen.
const MAX_NAME_BYTES: usize = 40;

/// What a pane's tab says after its name.
pub fn tab_count(pane: Pane, overview: &Overview) -> Option<(String, Style)> {
    let Overview { devices, health, jobs, plugins, .. } = overview;
    let troubled = plugins.plugins.iter().filter(|plugin| errors(plugin).next().is_some());
    let (count, suffix, style) = match pane {
        Pane::Device => return None,
        Pane::Processes => (devices.iter().flat_map(|device| &device.processes).map(Vec::len).sum(), "", PLAIN),
        Pane::Jobs => (jobs.jobs.iter().filter(|job| job.running).count(), "", PLAIN),
        Pane::Incidents => (health.incidents.len(), "", verdict_style(health.verdict)),
        Pane::Plugins => (troubled.count() + usize::from(plugins.folder_error.is_some()), " in trouble", BAD),
    };
    (count > 0).then(|| (format!(" ({count}{suffix})"), style))
}

pub fn findings(pane_text: &mut PaneText, overview: &Overview) {
    pane_text.text(0, "No devices were found.", STRONG);
    for section in overview.doctor.iter().flat_map(|report| &report.sections) {
        for finding in section.findings.iter().filter(|finding| finding.level != FindingLevel::Ok) {
            pane_text.text(0, &format!("{}: {}", section.name, finding.message), PLAIN);
            if let Some(advice) = &finding.advice {
                pane_text.text(2, advice, QUIET);
            }
        }
    }
}

pub fn processes(pane_text: &mut PaneText, devices: &[&ListedDevice]) {
    let rows = devices.iter().flat_map(|device| {
        device.processes.iter().flatten().map(|process| {
            let memory = process.memory.map(|bytes| quantity(bytes as f64, "bytes"));
            let known = [memory, process.user.clone(), process.name.clone()].map(|cell| cell.unwrap_or("-".into()));
            ([device.index.to_string(), process.pid.to_string()].into_iter().chain(known).collect(), PLAIN)
        })
    });
    pane_text.table(&["DEVICE", "PID", "MEMORY", "USER", "NAME"], rows);
    let unknown = Vec::from_iter(devices.iter().filter(|device| device.processes.is_none()).map(|device| device.index));
    if !unknown.is_empty() {
        pane_text.text(0, &format!("Processes are not known on: {}", ranges(unknown)), QUIET);
    } else if devices.iter().flat_map(|device| &device.processes).all(Vec::is_empty) {
        pane_text.text(0, "No processes.", QUIET);
    }
}

pub fn jobs(pane_text: &mut PaneText, list: &JobList) {
    let mut jobs: Vec<_> = list.jobs.iter().rev().collect();
    jobs.sort_by_key(|job| !job.running);
    let rows = jobs.into_iter().map(|job| {
        let (state, style) = if job.running { ("running", PLAIN) } else { ("finished", QUIET) };
        let duration = humantime::format_duration(Duration::from_secs(job.seconds as u64)).to_string();
        (vec![clip(&job.id, MAX_NAME_BYTES), state.into(), duration, ranges(job.device_indexes.clone())], style)
    });
    pane_text.table(&["JOB", "STATE", "DURATION", "DEVICES"], rows);
    if list.jobs.is_empty() {
        pane_text.text(0, "No jobs.", QUIET);
    }
}

pub fn incidents(pane_text: &mut PaneText, health: &HealthReport) {
    let mut open: Vec<_> = health.incidents.iter().collect();
    open.sort_by_key(|placed| std::cmp::Reverse(placed.item.problem.severity));
    for placed in open {
        incident(pane_text, placed);
    }
    if health.incidents.is_empty() {
        pane_text.text(0, "No open incidents.", QUIET);
    }
    for check in health.checks.iter().filter(|check| check.verdict == Verdict::Error) {
        let place = place(check.device, &None);
        pane_text.text(0, &format!("{} could not check {place}: {}", check.test, check.reason), WARNING);
    }
}

pub fn incident(pane_text: &mut PaneText, OnDevice { device, item }: &OnDevice<Incident>) {
    let title = format!("{}: {} on {}", item.problem.severity, item.check, place(*device, &item.device_id));
    let aside = format!("  incident {}, since {}", item.id, output::time(item.opened));
    pane_text.line(&[(&title, if item.problem.severity == Severity::Fail { BAD } else { WARNING }), (&aside, QUIET)]);
    pane_text.text(2, &item.problem.reason, PLAIN);
    if let Some(action) = &item.problem.action {
        pane_text.text(2, action, QUIET);
    }
}

pub fn plugins(pane_text: &mut PaneText, list: &PluginList) {
    if let Some(error) = &list.folder_error {
        pane_text.text(0, error, BAD);
    }
    let (troubled, mut sound): (Vec<_>, Vec<_>) =
        list.plugins.iter().partition(|plugin| errors(plugin).next().is_some());
    for plugin in troubled {
        pane_text.line(&[(&format!("{} is {}", plugin.name, plugin.state), BAD)]);
        for error in errors(plugin) {
            pane_text.text(2, error, PLAIN);
        }
    }
    sound.sort_by_key(|plugin| plugin.state as u8);
    for group in sound.chunk_by(|one, next| one.state == next.state) {
        let names = Vec::from_iter(group.iter().map(|plugin| plugin.name.as_str())).join(", ");
        let state = group[0].state;
        pane_text.text(0, &format!("{state}: {names}"), if state == PluginState::Running { PLAIN } else { QUIET });
    }
}

fn errors(plugin: &PluginStatus) -> impl Iterator<Item = &String> {
    let undelivered = plugin.delivery.iter().filter(|sink| sink.failing).flat_map(|sink| &sink.last_error);
    plugin.load_error.iter().chain(&plugin.call_error).chain(undelivered)
}

/// Names where an incident is: a device by its index, by its id if it is no longer listed, or else the node.
fn place(device: Option<DeviceIndex>, id: &Option<String>) -> String {
    device.map(|index| format!("device {index}")).or(id.clone()).unwrap_or("the node".into())
}

/// Such as `0,2-4`.
fn ranges(mut indexes: Vec<DeviceIndex>) -> String {
    indexes.sort_unstable();
    let runs = indexes.chunk_by(|one, next| next.0 - one.0 == 1).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    Vec::from_iter(runs).join(",")
}
