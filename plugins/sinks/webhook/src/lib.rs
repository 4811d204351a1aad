//! Tells of incidents as they open and close, and of finished jobs: as plain JSON, or as alerts for Alertmanager.

use accelmon_sdk::delivery::{self, News};
use accelmon_sdk::incidents::{self, Incident};
use accelmon_sdk::sink::{Batch, Description, Layout};
use accelmon_sdk::{Result, Sink, daemon, export};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

/// Open alerts are sent again this often, since Alertmanager resolves one that it has not heard of for five minutes.
const REPEAT_SECONDS: f64 = 60.0;

#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Webhook {
    format: Format,
    labels: BTreeMap<String, String>,
    #[serde(skip)]
    repeated: f64,
}

#[derive(Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Json,
    Alertmanager,
}

impl Sink for Webhook {
    fn describe(&mut self) -> Result<Description> {
        delivery::push_only();
        delivery::no_samples();
        if self.format == Format::Alertmanager {
            delivery::main_path("/api/v2/alerts");
        }
        let summary = "Posts incidents and job reports as JSON, or to Alertmanager";
        Ok(Description { final_statuses: vec![400, 413, 422], ..Description::new(summary, "application/json") })
    }

    fn encode(&mut self, layout: &Layout, _: &Batch) -> Result<Vec<u8>> {
        let news = delivery::take_news();
        let items = match self.format {
            Format::Alertmanager => self.alerts(layout, &news),
            Format::Json => {
                let changes = news.incidents.iter().map(|change| Ok(change.to_json(layout)));
                changes.chain(news.jobs.iter().map(|job| job.to_json())).collect::<Result<_>>()?
            }
        };
        Ok(match self.format {
            _ if items.is_empty() => Vec::new(),
            Format::Alertmanager => serde_json::to_vec(&items)?,
            Format::Json => {
                serde_json::to_vec(&json!({"node": daemon::hostname(), "labels": self.labels, "notifications": items}))?
            }
        })
    }
}

impl Webhook {
    fn alerts(&mut self, layout: &Layout, news: &News) -> Vec<Value> {
        let now = daemon::read_clocks().unix;
        let mut alerts = Vec::new();
        for change in &news.incidents {
            // Severity is a label, so an alert that had another one must be ended.
            if let Some(severity) = change.previous_severity.clone().filter(|told| *told != change.incident.severity) {
                alerts.push(self.alert(layout, &Incident { severity, ..change.incident.clone() }, Some(now)));
            }
            alerts.push(self.alert(layout, &change.incident, change.closed));
        }
        if (now - self.repeated).abs() >= REPEAT_SECONDS {
            self.repeated = now;
            alerts.extend(incidents::current().iter().map(|incident| self.alert(layout, incident, None)));
        }
        alerts
    }

    fn alert(&self, layout: &Layout, incident: &Incident, ended: Option<f64>) -> Value {
        let severity = if incident.severity == "fail" { "critical" } else { "warning" };
        let mut labels = json!({"alertname": "AcceleratorIncident", "instance": daemon::hostname()});
        for (name, value) in &self.labels {
            labels[name] = value.as_str().into();
        }
        if let Some(device) = layout.device(incident.device) {
            labels["device"] = device.index.to_string().into();
            labels["uuid"] = device.id.as_str().into();
        }
        labels["check"] = incident.check.as_str().into();
        labels["severity"] = severity.into();
        labels["incident"] = (incident.id as u64).to_string().into();
        let annotations =
            json!({"summary": incident.reason, "description": incident.action.as_deref().unwrap_or_default()});
        let mut alert = json!({"labels": labels, "annotations": annotations, "startsAt": timestamp(incident.opened)});
        if let Some(time) = ended {
            alert["endsAt"] = timestamp(time.max(incident.opened)).into();
        }
        alert
    }
}

fn timestamp(seconds: f64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_secs_f64(seconds.max(0.0))).to_string()
}

export!(sink: Webhook);
