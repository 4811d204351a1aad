//! Takes over the terminal, and gives it back when dropped or on a panic.

use anyhow::Context;
use ratatui::crossterm::event::{self, Event};
use ratatui::{DefaultTerminal, Frame};
use std::mem::ManuallyDrop;
use tokio::sync::mpsc;

pub struct Screen {
    /// It is never dropped, since ratatui's `Drop` panics if the terminal has hung up.
    terminal: ManuallyDrop<DefaultTerminal>,
    events: mpsc::Receiver<Event>,
}

impl Screen {
    pub fn enter() -> std::io::Result<Self> {
        let terminal = ratatui::try_init().inspect_err(|_| _ = ratatui::try_restore())?;
        let (sender, events) = mpsc::channel(16);
        std::thread::spawn(move || {
            while let Ok(event) = event::read() {
                if sender.blocking_send(event).is_err() {
                    break;
                }
            }
        });
        Ok(Self { terminal: ManuallyDrop::new(terminal), events })
    }

    pub fn draw(&mut self, render: impl FnOnce(&mut Frame)) -> anyhow::Result<()> {
        self.terminal.draw(render).map(drop).context("cannot write to the terminal")
    }

    /// A key, or a change of size.
    pub async fn event(&mut self) -> anyhow::Result<Event> {
        self.events.recv().await.context("cannot read the keyboard")
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.terminal.show_cursor().ok();
        ratatui::try_restore().ok();
    }
}
