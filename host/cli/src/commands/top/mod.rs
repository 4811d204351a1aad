//! `accelmon top`.

mod feed;
mod metric;
mod navigation;
mod screen;
mod timeline;
mod view;

use crate::child::Signals;
use crate::client::{Client, ClientOptions, Needs, RemoteOptions};
use crate::output;
use anyhow::{Context, ensure};
use feed::Feed;
use futures_util::StreamExt;
use navigation::Navigation;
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
            None if json => Client::open(&common, Needs::Health).await?,
            // A log on the same terminal would write over the view.
            None => Client::open_with_log(&common, Needs::Devices, !stderr().is_terminal()).await?,
        };
        let mut feed = Feed::new(client, common);
        // A wrong address or token is better told at the prompt than tried for ever.
        let first = feed.snapshot().await?;
        if json {
            output::json(&first)?;
            return Ok(ExitCode::SUCCESS);
        }
        follow(feed, Timeline::new(first)).await
    }
}

async fn follow(feed: Feed, mut timeline: Timeline) -> anyhow::Result<ExitCode> {
    let source = feed.source();
    let mut navigation = Navigation::default();
    let mut signals = Signals::catch()?;
    let mut snapshots = std::pin::pin!(feed.snapshots());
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
