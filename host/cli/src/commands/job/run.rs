//! `accelmon job run`: a job that lasts as long as a command.

use super::{Sampling, print, show, start, stop};
use crate::client::{Client, ClientOptions, Needs};
use crate::config::Common;
use crate::output;
use accelmon_core::jobs::Report;
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};
use tokio::process::Command;
use tokio::signal::unix::{self, SignalKind, signal};

/// For a daemon that is restarting just as the command ends.
const DAEMON_PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Run {
    /// The job's name [default: run-TIME-PID]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    sampling: Sampling,
    /// Show each device's statistics too
    #[arg(long, short)]
    verbose: bool,
    /// Print no report, and leave the output to the command
    #[arg(long, short, conflicts_with_all = ["verbose", "json"])]
    quiet: bool,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    options: ClientOptions,
}

impl Run {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        let name = self.name.unwrap_or_else(|| format!("run-{now}-{}", std::process::id()));
        let mut client = Client::open(&self.options.common, Needs::Devices).await?;
        let mut signals = Signals::catch()?;
        start(&mut client, name.clone(), self.sampling).await?;
        let code = execute(&self.command, &mut signals).await.unwrap_or_else(|error| {
            output::note(&format!("accelmon: cannot run {:?}: {error}", self.command[0]));
            // As a shell would.
            if error.kind() == ErrorKind::NotFound { 127 } else { 126 }
        });
        match finish(client, &self.options.common, name.clone()).await {
            Ok(_) if self.quiet => {}
            Ok(report) => show(&report, &self.options, |report| print::report(report, self.verbose))?,
            Err(error) => output::note(&format!("accelmon: cannot stop job {name:?}: {error:#}")),
        }
        Ok(ExitCode::from(code))
    }
}

/// Caught, so that the job is stopped however the command is ended.
struct Signals {
    terminate: unix::Signal,
    hangup: unix::Signal,
    /// The terminal sends these to the command itself.
    _from_keyboard: [unix::Signal; 2],
}

impl Signals {
    fn catch() -> std::io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
            _from_keyboard: [signal(SignalKind::interrupt())?, signal(SignalKind::quit())?],
        })
    }
}

async fn execute(command: &[OsString], signals: &mut Signals) -> std::io::Result<u8> {
    let mut child = Command::new(&command[0]).args(&command[1..]).spawn()?;
    loop {
        let signal = tokio::select! {
            status = child.wait() => {
                return status.map(|status| status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8);
            }
            _ = signals.terminate.recv() => Signal::TERM,
            _ = signals.hangup.recv() => Signal::HUP,
        };
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
            kill_process(pid, signal).ok();
        }
    }
}

async fn finish(mut client: Client, common: &Common, name: String) -> anyhow::Result<Report> {
    // The connection does not outlast a long command.
    if matches!(client, Client::Daemon(_)) {
        let deadline = Instant::now() + DAEMON_PATIENCE;
        client = loop {
            match Client::daemon(common).await {
                Err(_) if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(100)).await,
                connected => break connected?,
            }
        };
    }
    stop(&mut client, name).await
}
