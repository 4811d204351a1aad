//! The pane for the selected device.

use super::lists;
use super::pane_text::{BAD, CHART, PLAIN, PaneText, QUIET, STRONG, WARNING};
use crate::commands::top::metric::{Metric, number};
use crate::commands::top::poller::Snapshot;
use crate::commands::top::timeline::Timeline;
use crate::output::{node_reading, quantity};
use accelmon_core::text::printable;
use accelmon_server::api::devices::ListedDevice;

const LABEL_WIDTH: usize = 13;
const VALUE_WIDTH: usize = 15;

pub fn device(pane_text: &mut PaneText, timeline: &Timeline, now: &Snapshot, device: &ListedDevice) {
    let place = device.parent.map(|parent| format!("part of {parent}")).or(device.pci_address.clone());
    let identity = format!("  {}  {}  {}", place.unwrap_or_default(), device.driver, device.id);
    pane_text.line(&[(&format!("{}: {}", device.index, device.model), STRONG), (&identity, QUIET)]);
    if let Some(reason) = &device.reason {
        pane_text.text(0, &format!("{}: {reason}", device.state), if device.state.is_up() { PLAIN } else { BAD });
    }
    let label = |name: &str| format!("{name:LABEL_WIDTH$}");
    let value = |text: Result<String, _>| {
        format!("{:VALUE_WIDTH$}", text.unwrap_or_else(|why: accelmon_core::Absence| format!("({why})")))
    };
    if let Some(readings) = now.readings(device) {
        for metric in Metric::ALL {
            let sparkline =
                timeline.sparkline(device, metric, pane_text.width.saturating_sub(LABEL_WIDTH + VALUE_WIDTH));
            pane_text.line(&[
                (&label(&metric.to_string()), QUIET),
                (&value(metric.text(readings)), PLAIN),
                (&sparkline, CHART),
            ]);
        }
        let clock = number(readings, "clock_core").map(|hertz| quantity((hertz / 1e6).round() * 1e6, "hertz"));
        let set = readings.values.iter().filter(|(_, reading)| reading.value.as_f64() == Some(1.0));
        let reasons = Vec::from_iter(set.filter_map(|(field, _)| field.strip_prefix("throttled_"))).join(", ");
        let throttled = if reasons.is_empty() { reasons } else { format!("throttled: {reasons}") };
        pane_text.line(&[(&label("Core clock"), QUIET), (&value(clock), PLAIN), (&throttled, WARNING)]);
    }
    let of_node = now.latest.node.iter().map(|(name, value)| format!("{name} {}", node_reading(value)));
    let of_node = Vec::from_iter(of_node).join(", ");
    if !of_node.is_empty() {
        pane_text.text(0, &(label("Node") + &of_node), PLAIN);
    }
    for owner in &device.owners {
        pane_text.text(0, &(label("Owner") + &printable(&owner.to_string())), PLAIN);
    }
    let incidents = now.overview.health.incidents.iter().filter(|incident| incident.device == Some(device.index));
    for incident in incidents {
        lists::incident(pane_text, incident);
    }
    lists::processes(pane_text, &[device]);
}
