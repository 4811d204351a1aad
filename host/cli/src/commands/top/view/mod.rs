//! Lays out the screen: a headline, the table of devices, one pane, and the keys.

mod detail;
mod lists;
mod pane_text;
mod table;

use super::metric::Metric;
use super::navigation::{Navigation, Pane};
use super::poller::Snapshot;
use super::timeline::Timeline;
use accelmon_core::health::Verdict;
use accelmon_core::text::printable;
use pane_text::{BAD, GOOD, PLAIN, PaneText, WARNING};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph};

/// What the table leaves to the pane, however many devices there are.
const PANE_HEIGHT: u16 = 9;

pub fn draw(frame: &mut Frame, source: &str, timeline: &Timeline, navigation: &mut Navigation) {
    let [top, body, bottom] =
        Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
    let devices = timeline.devices();
    navigation.selected_row = navigation.selected_row.min(devices.len().saturating_sub(1));
    let room = body.height - PANE_HEIGHT.min(body.height / 2);
    let has_table = !navigation.zoomed && !devices.is_empty();
    let height = if has_table { (devices.len() + 1).min(room.into()) as u16 } else { 0 };
    let [above, below] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(body);

    frame.render_widget(headline(source, timeline), top);
    if has_table {
        table::draw(frame, above, timeline, &devices, navigation);
    }
    let mut pane_text = PaneText::new(below.width.into());
    match timeline.present() {
        Err(why) => pane_text.text(0, &format!("{why}\nTrying again every second."), BAD),
        Ok(now) => match (navigation.pane, devices.get(navigation.selected_row)) {
            (Pane::Device, Some(device)) => detail::device(&mut pane_text, timeline, now, device),
            (Pane::Device, None) => lists::findings(&mut pane_text, &now.overview),
            (Pane::Processes, _) => lists::processes(&mut pane_text, &devices),
            (Pane::Jobs, _) => lists::jobs(&mut pane_text, &now.overview.jobs),
            (Pane::Incidents, _) => lists::incidents(&mut pane_text, &now.overview.health),
            (Pane::Plugins, _) => lists::plugins(&mut pane_text, &now.overview.plugins),
        },
    }
    let hidden_lines = pane(frame, below, pane_text.lines, timeline.present().ok(), navigation);

    let keys = if navigation.zoomed {
        "↑↓ scroll  ←→ pane  Esc back"
    } else {
        "↑↓ device  ←→ pane  Enter zoom"
    };
    let mut positions = Vec::new();
    if has_table && devices.len() >= height.into() {
        positions.push(format!("row {} of {}", navigation.selected_row + 1, devices.len()));
    }
    if hidden_lines > 0 {
        positions.push(format!("{hidden_lines} more below"));
    }
    frame.render_widget(Line::from(format!("q quit  {keys}")).dim(), bottom);
    frame.render_widget(Line::from(positions.join(", ")).right_aligned(), bottom);
}

/// The source comes last, since it is what a narrow terminal can best do without.
fn headline(source: &str, timeline: &Timeline) -> Line<'static> {
    let mut parts = vec!["accelmon".bold()];
    if timeline.devices().iter().any(|device| device.simulated) {
        parts.push("SIMULATED".magenta().bold());
    }
    match timeline.present() {
        Ok(now) => parts.extend(totals(now)),
        Err(_) => parts.push(Span::styled(" NO CONNECTION ", BAD.reversed())),
    }
    parts.push(printable(source).dim());
    parts.into_iter().flat_map(|part| [part, "  ".into()]).collect()
}

/// The node's totals. They count only physical devices, whose readings include those of their partitions.
fn totals(now: &Snapshot) -> Vec<Span<'static>> {
    let cards: Vec<_> = now.overview.devices.iter().filter(|device| device.parent.is_none()).collect();
    let up = cards.iter().filter(|device| device.state.is_up()).count();
    let watts: Vec<_> = cards.iter().filter_map(|device| Metric::Power.read(now.readings(device)?).ok()).collect();
    let coverage = if watts.len() < cards.len() { format!(" on {}", watts.len()) } else { String::new() };
    let verdict = now.overview.health.verdict;
    let mut parts = vec![
        Span::styled(format!("health: {verdict}"), verdict_style(verdict)),
        Span::styled(format!("{up} of {} up", cards.len()), if up < cards.len() { BAD } else { PLAIN }),
    ];
    if !watts.is_empty() {
        parts.push(format!("{:.0} W{coverage}", watts.iter().sum::<f64>()).into());
    }
    parts
}

fn verdict_style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Pass => GOOD,
        Verdict::Warn | Verdict::Error => WARNING,
        Verdict::Fail => BAD,
        Verdict::Skip => PLAIN,
    }
}

/// Returns how many lines lie below what fits.
fn pane(frame: &mut Frame, area: Rect, lines: Vec<Line>, now: Option<&Snapshot>, navigation: &mut Navigation) -> usize {
    let tabs = Pane::ALL.map(|pane| {
        let (note, style) = now.and_then(|now| lists::tab_count(pane, &now.overview)).unwrap_or_default();
        Span::styled(format!(" {pane}{note} "), if pane == navigation.pane { style.reversed() } else { style })
    });
    let block = tabs.into_iter().fold(Block::new().borders(Borders::TOP), Block::title);
    let height = usize::from(block.inner(area).height);
    let last_start = lines.len().saturating_sub(height);
    navigation.first_line = navigation.first_line.min(last_start);
    if navigation.zoomed {
        navigation.page = height;
    }
    let visible: Vec<_> = lines.into_iter().skip(navigation.first_line).take(height).collect();
    frame.render_widget(Paragraph::new(visible).block(block), area);
    last_start - navigation.first_line
}
