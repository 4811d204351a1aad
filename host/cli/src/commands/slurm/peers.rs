//! The daemon and Slurm, as a hook talks to them. A job waits for the hook, so neither may take long.

use crate::client::Client;
use crate::config::Common;
use anyhow::{Context, anyhow, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::process::Stdio;
use std::time::Duration;
use tokio::process::Command;

pub struct Daemon {
    /// A request that has timed out leaves its connection unusable, so only one that succeeds puts it back.
    client: Option<Client>,
    common: Common,
    timeout: Duration,
}

impl Daemon {
    pub async fn connect(common: &Common, timeout: Duration) -> anyhow::Result<Self> {
        let mut daemon = Self { client: None, common: common.clone(), timeout };
        daemon.client = Some(daemon.take_client().await?);
        Ok(daemon)
    }

    pub async fn get<T: DeserializeOwned>(&mut self, path: &str) -> anyhow::Result<T> {
        let mut client = self.take_client().await?;
        let answer = with_timeout(self.timeout, "the daemon", client.get(path)).await?;
        self.client = Some(client);
        Ok(answer)
    }

    pub async fn post<T: DeserializeOwned>(&mut self, path: &str, body: &impl Serialize) -> anyhow::Result<T> {
        let mut client = self.take_client().await?;
        let answer = with_timeout(self.timeout, "the daemon", client.post(path, body)).await?;
        self.client = Some(client);
        Ok(answer)
    }

    async fn take_client(&mut self) -> anyhow::Result<Client> {
        match self.client.take() {
            Some(client) => Ok(client),
            None => with_timeout(self.timeout, "the daemon", Client::daemon(&self.common)).await,
        }
    }
}

/// Slurm, through its own commands.
pub struct Cluster {
    pub node: String,
    pub timeout: Duration,
}

pub struct CommandOutput {
    pub stdout: String,
    pub stderr: String,
}

impl Cluster {
    pub async fn run(&self, program: &str, arguments: &[&str]) -> anyhow::Result<CommandOutput> {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
        let running = async { command.output().await.with_context(|| format!("cannot run {program}; is it in PATH?")) };
        let output = with_timeout(self.timeout, program, running).await?;
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        ensure!(output.status.success(), "{program} failed: {}", [stdout, stderr].concat().trim());
        Ok(CommandOutput { stdout, stderr })
    }
}

async fn with_timeout<T>(
    limit: Duration,
    who: &str,
    answer: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    tokio::time::timeout(limit, answer).await.map_err(|_| anyhow!("{who} did not answer in {limit:?}"))?
}
