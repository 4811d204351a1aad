//! Where the user is, and what each key does to that.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use std::ops::ControlFlow;

#[derive(Clone, Copy, Default, PartialEq, strum::Display)]
pub enum Pane {
    #[default]
    Device,
    Processes,
    Jobs,
    Incidents,
    Plugins,
}

impl Pane {
    pub const ALL: [Self; 5] = [Self::Device, Self::Processes, Self::Jobs, Self::Incidents, Self::Plugins];
}

/// A key may move a position out of range. The view clamps it when it next draws.
#[derive(Default)]
pub struct Navigation {
    pub selected_row: usize,
    pub first_row: usize,
    pub pane: Pane,
    /// Whether the pane has the whole screen, and the keys that scroll.
    pub zoomed: bool,
    pub first_line: usize,
    /// How many rows or lines fit.
    pub page: usize,
}

impl Navigation {
    /// Breaks if the key means to quit.
    pub fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        let page = self.page as isize;
        let panes = Pane::ALL.len();
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return ControlFlow::Break(()),
            KeyCode::Char('q') => return ControlFlow::Break(()),
            KeyCode::Up | KeyCode::Char('k') => self.scroll(-1),
            KeyCode::Down | KeyCode::Char('j') => self.scroll(1),
            KeyCode::PageUp => self.scroll(-page),
            KeyCode::PageDown => self.scroll(page),
            KeyCode::Home | KeyCode::Char('g') => self.scroll(isize::MIN),
            KeyCode::End | KeyCode::Char('G') => self.scroll(isize::MAX),
            KeyCode::Right | KeyCode::Tab => self.open((self.pane as usize + 1) % panes),
            KeyCode::Left | KeyCode::BackTab => self.open((self.pane as usize + panes - 1) % panes),
            KeyCode::Char(digit @ '1'..='5') => self.open(digit as usize - '1' as usize),
            KeyCode::Enter => self.set_zoom(!self.zoomed),
            KeyCode::Esc => self.set_zoom(false),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn scroll(&mut self, distance: isize) {
        let position = if self.zoomed { &mut self.first_line } else { &mut self.selected_row };
        *position = position.saturating_add_signed(distance);
    }

    fn set_zoom(&mut self, zoomed: bool) {
        self.zoomed = zoomed;
        self.first_line = 0;
    }

    fn open(&mut self, position: usize) {
        self.pane = Pane::ALL[position];
        self.first_line = 0;
    }
}
