//! A row for each device, scrolled to keep the selected one in view.

use super::pane_text::{BAD, CHART, GOOD, PLAIN, QUIET, STRONG, WARNING};
use crate::commands::top::metric::Metric;
use crate::commands::top::navigation::Navigation;
use crate::commands::top::timeline::Timeline;
use accelmon_core::DeviceState;
use accelmon_core::health::Severity;
use accelmon_core::text::printable;
use accelmon_server::api::devices::ListedDevice;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Row, Table};

const HEADER: [&str; 9] = ["  DEV", "MODEL", "STATE", "", "UTIL", "MEMORY", "POWER", "TEMP", "OWNER"];
const MODEL: usize = 1;
const SPARKLINE: usize = 3;
const OWNER: usize = 8;

type Cells = [Line<'static>; HEADER.len()];

pub fn draw(
    frame: &mut Frame,
    area: Rect,
    timeline: &Timeline,
    devices: &[&ListedDevice],
    navigation: &mut Navigation,
) {
    let selected = navigation.selected_row;
    let page = usize::from(area.height.saturating_sub(1)).max(1);
    let first = navigation.first_row.clamp((selected + 1).saturating_sub(page), selected);
    navigation.first_row = first.min(devices.len().saturating_sub(page));
    navigation.page = page;

    let rows = devices.iter().enumerate().map(|(row, device)| cells(timeline, device, row == selected));
    let rows: Vec<_> = rows.collect();
    let widths = widths(&rows, area.width.into());
    let rows = rows.into_iter().enumerate().skip(navigation.first_row).take(page).map(|(row, mut cells)| {
        cells[SPARKLINE] =
            Line::styled(timeline.sparkline(devices[row], Metric::Utilization, widths[SPARKLINE]), CHART);
        shorten(&mut cells[MODEL], widths[MODEL]);
        shorten(&mut cells[OWNER], widths[OWNER]);
        Row::new(cells).style(if row == selected { STRONG } else { PLAIN })
    });
    let header = HEADER.into_iter().enumerate().map(|(column, name)| match column {
        0..=2 | OWNER => Line::from(name),
        _ => Line::from(name).right_aligned(),
    });
    let table = Table::new(rows, widths.map(|width| width as u16)).header(Row::new(header).style(QUIET));
    frame.render_widget(table, area);
}

/// Figures are kept whole. The model and the owners get up to a third each of the rest, and the sparkline what is left.
fn widths(rows: &[Cells], total: usize) -> [usize; HEADER.len()] {
    // Room for the usual figures, so that columns do not jump as digits come and go.
    let mut widths = [5, 5, 5, 0, 4, 11, 9, 5, 0];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.width().max(*width);
        }
    }
    let fixed = widths.iter().sum::<usize>() - widths[MODEL] - widths[OWNER] + HEADER.len() - 1;
    let rest = total.saturating_sub(fixed);
    widths[OWNER] = widths[OWNER].min(rest / 3);
    widths[MODEL] = widths[MODEL].min(rest * 2 / 3 - widths[OWNER]);
    widths[SPARKLINE] = rest - widths[MODEL] - widths[OWNER];
    widths
}

/// Marks the cut, so that job 47112 is not read as job 4711.
fn shorten(cell: &mut Line, width: usize) {
    if cell.width() > width {
        *cell = String::from_iter(cell.to_string().chars().take(width.saturating_sub(1)).chain(['…'])).into();
    }
}

fn cells(timeline: &Timeline, device: &ListedDevice, is_selected: bool) -> Cells {
    let readings = timeline.readings(device);
    let [utilization, memory, power, temperature] = Metric::ALL.map(|metric| {
        Line::from(readings.and_then(|readings| metric.text(readings).ok()).unwrap_or("-".into())).right_aligned()
    });
    let index = format!("{} {}", if is_selected { '>' } else { ' ' }, device.index);
    let model = format!("{}{}", if device.parent.is_some() { "└ " } else { "" }, printable(&device.model));
    let owners = device.owners.iter().filter(|_| readings.is_some()).map(|owner| printable(&owner.to_string()));
    let owners = Vec::from_iter(owners).join(", ");
    let (state, style) = state_label(timeline, device);
    let state = Span::styled(state, style).into();
    [index.into(), model.into(), state, Line::default(), utilization, memory, power, temperature, owners.into()]
}

/// The text of the STATE column. A device that is up shows the severity of its worst incident, if it has one.
fn state_label(timeline: &Timeline, device: &ListedDevice) -> (&'static str, Style) {
    let Ok(now) = timeline.present() else { return ("unknown", QUIET) };
    let own = now.overview.health.incidents.iter().filter(|incident| incident.device == Some(device.index));
    match (device.state, own.map(|incident| incident.item.problem.severity).max()) {
        (state, _) if !state.is_up() => (state.into(), BAD),
        (_, Some(Severity::Fail)) => ("fail", BAD),
        (_, Some(Severity::Warn)) => ("warn", WARNING),
        (DeviceState::Up, None) => ("up", GOOD),
        (state, None) => (state.into(), QUIET),
    }
}
