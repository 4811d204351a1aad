//! `accelmon top`.

mod metric;
mod navigation;
mod poller;
mod screen;
mod timeline;
mod view;

use crate::child::Signals;
use crate::client::{Client, ClientOptions, EngineNeeds, RemoteOptions};
use crate::output;
use anyhow::{Context, ensure};
use futures_util::StreamExt;
use navigation::Navigation;
use poller::Poller;
use ratatui::crossterm::event::Event;
use screen::Screen;
use std::io::{IsTerminal, stderr, stdout};
use std::process::ExitCode;
use timeline::Timeline;

#[derive(clap::Args)]
pub struct Top {
    #[command(flatten)]
    options: ClientOptions,
    #[command(flatten, next_help_heading = "Another node")]
    remote: RemoteOptions,
}

impl Top {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let ClientOptions { json, common } = self.options;
        ensure!(
            json || stdout().is_terminal(),
            "top needs a terminal; for a pipe or a file, use --json or `accelmon watch`"
        );
        let client = match self.remote.remote()? {
            Some(remote) => Client::Remote(remote),
            None if json => Client::open(&common, EngineNeeds::Health).await?,
            // A log on the same terminal would write over the view.
            None => Client::open_with_log(&common, EngineNeeds::Devices, !stderr().is_terminal()).await?,
        };
        let mut poller = Poller::new(client, common);
        // Ask once before taking over the screen, so that a wrong address or token is an error and not retried for ever.
        let first = poller.snapshot().await?;
        if json {
            output::json(&first)?;
            return Ok(ExitCode::SUCCESS);
        }
        follow(poller, Timeline::new(first)).await
    }
}

async fn follow(poller: Poller, mut timeline: Timeline) -> anyhow::Result<ExitCode> {
    let source = poller.source();
    let mut navigation = Navigation::default();
    let mut signals = Signals::catch()?;
    let mut snapshots = std::pin::pin!(poller.snapshots());
    let mut screen = Screen::enter().context("cannot set up the terminal")?;
    loop {
        screen.draw(|frame| view::draw(frame, &source, &timeline, &mut navigation))?;
        tokio::select! {
            Some(snapshot) = snapshots.next() => timeline.advance(snapshot),
            signal = signals.next() => return Ok(ExitCode::from(128 + signal.as_raw() as u8)),
            event = screen.event() => {
                if let Event::Key(key) = event? && navigation.press(key).is_break() {
                    return Ok(ExitCode::SUCCESS);
                }
            }
        }
    }
}
