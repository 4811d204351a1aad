//! `accelmon events`.

use crate::client::{Client, ClientOptions, EngineNeeds};
use crate::output;
use accelmon_core::health::{Event, Incident, Problem};
use accelmon_core::units;
use accelmon_server::api::health::{HealthReport, OnDevice};
use accelmon_server::device_list::DeviceList;
use std::process::ExitCode;
use std::time::UNIX_EPOCH;

#[derive(clap::Args)]
pub struct Events {
    /// Such as 0,2-4
    #[arg(long, default_value = "all", value_name = "LIST")]
    devices: DeviceList,
    /// Only the events of this much past, such as 1h
    #[arg(long, value_name = "DURATION")]
    last: Option<units::Span>,
    #[command(flatten)]
    options: ClientOptions,
}

/// An event, or an incident's opening or closing.
#[derive(serde::Serialize)]
struct EventRow {
    time: f64,
    device: Option<accelmon_core::DeviceIndex>,
    device_id: Option<String>,
    source: String,
    kind: String,
    code: Option<u32>,
    class: String,
    message: String,
    action: Option<String>,
}

impl Events {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut client = Client::open(&self.options.common, EngineNeeds::Health).await?;
        let events: Vec<OnDevice<Event>> = client.get(&format!("/api/v1/events?devices={}", self.devices)).await?;
        let HealthReport { incidents, .. } = client.get("/api/v1/health?closed=true").await?;
        let mut lines: Vec<_> =
            events.into_iter().map(event_row).chain(incidents.iter().flat_map(incident_rows)).collect();
        let now = UNIX_EPOCH.elapsed()?.as_secs_f64();
        lines.retain(|line| self.last.is_none_or(|last| now - line.time <= last.as_secs_f64()));
        lines.retain(|line| {
            self.devices.0.as_ref().is_none_or(|wanted| line.device.is_some_and(|index| wanted.contains(&index)))
        });
        lines.sort_by(|a, b| a.time.total_cmp(&b.time));
        if self.options.json {
            output::json(&lines)?;
        } else if lines.is_empty() {
            output::lines("There are no events.");
        } else {
            let rows = lines.into_iter().map(|line| {
                let device = output::device(line.device, &line.device_id);
                vec![output::time(line.time), device, line.source, line.kind, line.class, line.message]
            });
            output::table(&["TIME", "DEVICE", "SOURCE", "KIND", "CLASS", "WHAT HAPPENED"], rows);
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn event_row(OnDevice { device, item: Event { time, device_id, source, what, .. } }: OnDevice<Event>) -> EventRow {
    EventRow {
        time,
        device,
        device_id,
        source,
        kind: what.kind,
        code: what.code,
        class: what.class.to_string(),
        message: what.message,
        action: what.action,
    }
}

fn incident_rows(OnDevice { device, item: incident }: &OnDevice<Incident>) -> impl Iterator<Item = EventRow> {
    let line = |time, kind: &str, problem: &Problem, what: &str| EventRow {
        time,
        device: *device,
        device_id: incident.device_id.clone(),
        source: incident.check.clone(),
        kind: kind.into(),
        code: None,
        class: problem.severity.to_string(),
        message: format!("incident {}: {what}", incident.id),
        action: problem.action.clone(),
    };
    let ending = if incident.acknowledged { "acknowledged" } else { "over" };
    // Later changes of its severity are events of their own.
    let first = incident.opened_as.as_ref().unwrap_or(&incident.problem);
    let opened = line(incident.opened, "incident_opened", first, &first.reason);
    let closed = incident.closed.map(|time| line(time, "incident_closed", &incident.problem, ending));
    std::iter::once(opened).chain(closed)
}
