//! Incidents and event counts.

use crate::text;
use accelmon_sdk::events::{self, FaultClass};
use accelmon_sdk::{FieldKind, incidents};
use std::collections::BTreeMap;

/// `devices` holds each device's labels. What is not about a listed device has none.
pub fn push(page: &mut String, devices: &[String]) {
    let labels_of =
        |device: Option<u32>| device.and_then(|index| devices.get(index as usize)).map_or("", String::as_str);
    let (mut statuses, mut open) = (vec![0; devices.len()], BTreeMap::<_, u32>::new());
    let mut worst = 0;
    for incident in incidents::current() {
        let status = if incident.severity == "fail" { 2 } else { 1 };
        worst = worst.max(status);
        if let Some(known) = incident.device.and_then(|index| statuses.get_mut(index as usize)) {
            *known = status.max(*known);
        }
        let own = text::label("check", &incident.check) + &text::label("severity", &incident.severity);
        *open.entry([labels_of(incident.device), &own].concat()).or_default() += 1;
    }
    let statuses = devices.iter().zip(statuses).map(|(labels, status)| (labels, f64::from(status)));
    let help = "The device's worst open incident: 0 for none, 1 for a warning, 2 for a failure.";
    text::push_family(page, "accel_health_status", FieldKind::Gauge, help, statuses);
    let help = "The worst open incident of the node and all its devices, on the same scale.";
    text::push_family(page, "accelmon_health_status", FieldKind::Gauge, help, [("", f64::from(worst))]);
    let open = open.into_iter().map(|(labels, count)| (labels, f64::from(count)));
    text::push_family(page, "accel_incidents", FieldKind::Gauge, "Open incidents.", open);

    let counts = events::counts().into_iter().map(|count| {
        let code = count.code.map(|code| text::label("code", itoa::Buffer::new().format(code))).unwrap_or_default();
        let class = match count.fault {
            FaultClass::Notice => "notice",
            FaultClass::Application => "application",
            FaultClass::Suspect => "suspect",
            FaultClass::Hardware => "hardware",
        };
        (
            [labels_of(count.device), &text::label("kind", &count.kind), &code, &text::label("class", class)].concat(),
            count.count,
        )
    });
    text::push_family(
        page,
        "accel_events_total",
        FieldKind::Counter,
        "Events from the driver and the kernel log.",
        counts,
    );
}
