//! The lines of a pane, and the styles. Control characters in whatever is added here are escaped.

use crate::output::render_table;
use accelmon_core::text::printable;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};

pub const PLAIN: Style = Style::new();
pub const QUIET: Style = Style::new().dim();
pub const STRONG: Style = Style::new().bold();
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const WARNING: Style = Style::new().fg(Color::Yellow);
pub const BAD: Style = Style::new().fg(Color::Red);
pub const CHART: Style = Style::new().fg(Color::Cyan);

pub struct PaneText {
    pub width: usize,
    pub lines: Vec<Line<'static>>,
}

impl PaneText {
    pub fn new(width: usize) -> Self {
        Self { width, lines: Vec::new() }
    }

    /// One line, cut at the edge.
    pub fn line(&mut self, parts: &[(&str, Style)]) {
        self.lines.push(parts.iter().map(|&(text, style)| Span::styled(printable(text), style)).collect());
    }

    /// Keeps the text's line breaks, and adds more between words where it must.
    pub fn text(&mut self, indent: usize, text: &str, style: Style) {
        let room = self.width.saturating_sub(indent).max(1);
        for paragraph in text.lines().map(printable) {
            let mut rest = paragraph.as_str();
            while !rest.is_empty() {
                let edge = rest.char_indices().nth(room).map(|(edge, _)| edge);
                let end = edge.map_or(rest.len(), |edge| rest[..edge].rfind(' ').map_or(edge, |space| space + 1));
                self.lines.push(Line::styled(" ".repeat(indent) + &rest[..end], style));
                rest = &rest[end..];
            }
        }
    }

    /// Without rows, there is no header either.
    pub fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = (Vec<String>, Style)>) {
        let (rows, styles): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        if !rows.is_empty() {
            let table = render_table(header, rows);
            let styles = [QUIET].into_iter().chain(styles);
            self.lines.extend(table.lines().zip(styles).map(|(line, style)| Line::styled(line.to_owned(), style)));
        }
    }
}
