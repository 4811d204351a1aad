//! The pane for the selected device.

use super::lists;
use super::sheet::{BAD, CHART, PLAIN, QUIET, STRONG, Sheet, WARNING};
use crate::commands::top::feed::Snapshot;
use crate::commands::top::metric::{Metric, number};
use crate::commands::top::timeline::Timeline;
use crate::output::quantity;
use accelmon_core::text::printable;
use accelmon_server::api::devices::Device;

const LABEL_WIDTH: usize = 13;
const VALUE_WIDTH: usize = 15;

pub fn device(sheet: &mut Sheet, timeline: &Timeline, now: &Snapshot, device: &Device) {
    let place = device.parent.map(|parent| format!("part of {parent}")).or(device.pci_address.clone());
    let identity = format!("  {}  {}  {}", place.unwrap_or_default(), device.driver, device.id);
    sheet.line(&[(&format!("{}: {}", device.index, device.model), STRONG), (&identity, QUIET)]);
    if let Some(reason) = &device.reason {
        sheet.text(0, &format!("{}: {reason}", device.state), if device.state.is_up() { PLAIN } else { BAD });
    }
    let label = |name: &str| format!("{name:LABEL_WIDTH$}");
    let value = |text: Result<String, _>| {
        format!("{:VALUE_WIDTH$}", text.unwrap_or_else(|why: accelmon_core::Absence| format!("({why})")))
    };
    if let Some(readings) = now.readings(device) {
        for metric in Metric::ALL {
            let sparkline = timeline.sparkline(device, metric, sheet.width.saturating_sub(LABEL_WIDTH + VALUE_WIDTH));
            sheet.line(&[
                (&label(&metric.to_string()), QUIET),
                (&value(metric.text(readings)), PLAIN),
                (&sparkline, CHART),
            ]);
        }
        let clock = number(readings, "clock_core").map(|hertz| quantity((hertz / 1e6).round() * 1e6, "hertz"));
        let set = readings.values.iter().filter(|(_, reading)| reading.value.as_f64() == Some(1.0));
        let reasons = Vec::from_iter(set.filter_map(|(field, _)| field.strip_prefix("throttled_"))).join(", ");
        let throttled = if reasons.is_empty() { reasons } else { format!("throttled: {reasons}") };
        sheet.line(&[(&label("Core clock"), QUIET), (&value(clock), PLAIN), (&throttled, WARNING)]);
    }
    for owner in &device.owners {
        sheet.text(0, &(label("Owner") + &printable(&owner.to_string())), PLAIN);
    }
    let incidents = now.overview.health.incidents.iter().filter(|incident| incident.device == Some(device.index));
    incidents.for_each(|incident| lists::incident(sheet, incident));
    lists::processes(sheet, &[device]);
}
