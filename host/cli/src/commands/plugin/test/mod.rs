//! `accelmon plugin test`.

use super::check::PluginUnderTest;
use crate::client::Client;
use crate::commands::{UNCHECKED, diag, fields};
use crate::output;
use accelmon_core::FieldInfo;
use accelmon_core::health::Verdict;
use accelmon_drivers::simulator::SimulatedFault;
use accelmon_runtime::SinkError;
use accelmon_runtime::{PluginKind, PluginStatus};
use accelmon_server::Host;
use accelmon_server::api::readings::LatestReadings;
use accelmon_server::device_list::DeviceList;
use anyhow::{Context, anyhow, bail, ensure};
use serde_json::json;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

/// Long enough for a hung device to be noticed, and for its readings to go stale.
const HANG_TIMEOUT: Duration = Duration::from_millis(3500);
/// Between two frames, so that a derivation of rates has a difference to work on.
const FRAME_GAP: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(
    after_help = "A diagnostic exits as `accelmon diag` does, unless --expect is given. Any failure to run exits 3."
)]
pub struct Test {
    #[command(flatten)]
    plugin: PluginUnderTest,
    /// Plant a fault first, such as 3:hot or 0-1:ecc; without devices it goes to all. May be repeated
    #[arg(long = "fault", value_name = "[DEVICES:]FAULT", value_parser = parse_planting)]
    faults: Vec<(DeviceList, SimulatedFault)>,
    /// Read devices and granted paths under this folder instead of simulating
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// With --root, keep the simulated devices and take only granted paths from it
    #[arg(long, requires = "root")]
    demo: bool,
    /// Exit 0 if the diagnostic's overall verdict is this one, else 1
    #[arg(long, value_name = "VERDICT", value_parser = parse_verdict)]
    expect: Option<Verdict>,
    #[command(flatten)]
    run: diag::RunOptions,
}

impl Test {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut client = self.plugin.load(self.root.clone(), self.demo || self.root.is_none()).await?;
        let host = client.host().context("the plugin is loaded in this process")?;
        let PluginStatus { name, kind, load_error, serving, .. } = self.plugin.status(&mut client).await?;
        if let Some(error) = load_error {
            bail!("{name} is not loaded: {error}");
        }
        let kind = kind.filter(|_| serving).with_context(|| format!("{name} is disabled by its sidecar"))?;
        ensure!(
            self.expect.is_none() || kind == PluginKind::Diagnostic,
            "--expect is for diagnostics; {name} is a {kind}"
        );
        self.plant_faults(&host).await?;
        match kind {
            PluginKind::Diagnostic => {
                let verdict = self.run.diagnose(&mut client, vec![name], self.plugin.json).await?;
                return Ok(match self.expect {
                    None => diag::exit_code(verdict),
                    Some(expected) if expected == verdict => ExitCode::SUCCESS,
                    Some(expected) => {
                        output::note(&format!("expected {expected}, got {verdict}"));
                        ExitCode::from(if verdict == Verdict::Error { UNCHECKED } else { 1 })
                    }
                });
            }
            PluginKind::Derivation => self.show_fields(&mut client, &host, &name).await?,
            PluginKind::Sink => self.show_bytes(&host, &name).await?,
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn plant_faults(&self, host: &Arc<Host>) -> anyhow::Result<()> {
        for (devices, fault) in &self.faults {
            let inject = host.injector.as_ref().context("faults need simulated devices; add --demo to --root")?;
            let devices = host.node.choose_devices(devices.0.as_deref())?;
            devices.into_iter().try_for_each(|device| inject(device, &fault.to_string()))?;
        }
        if !self.faults.is_empty() {
            host.node.refresh(false, HANG_TIMEOUT);
            host.plugins.derive_now().await;
        }
        Ok(())
    }

    async fn show_fields(&self, client: &mut Client, host: &Host, name: &str) -> anyhow::Result<()> {
        tokio::time::sleep(FRAME_GAP).await;
        host.node.refresh(false, FRAME_GAP);
        host.plugins.derive_now().await;
        if let Some(error) = self.plugin.status(client).await?.call_error {
            bail!("{name} failed: {error}");
        }
        let mut own: Vec<FieldInfo> = client.get("/api/v1/fields").await?;
        own.retain(|field| field.plugin.as_deref() == Some(name));
        let names = own.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(",");
        let latest: LatestReadings =
            client.get(&format!("/api/v1/latest?devices={}&fields={names}", self.run.devices)).await?;
        if self.plugin.json {
            return output::json(&latest);
        }
        fields::print_values(&own, &latest.devices);
        Ok(())
    }

    async fn show_bytes(&self, host: &Host, name: &str) -> anyhow::Result<()> {
        ensure!(self.run.devices.0.is_none(), "a sink encodes every device, so --devices does not apply");
        let bytes = match host.plugins.scrape(name, true).await {
            Ok(encoded) => encoded.bytes,
            Err(SinkError::Unavailable(why)) => bail!("{name} failed: {why}"),
            Err(SinkError::Unknown) => bail!("{name} has gone"),
        };
        match (self.plugin.json, std::io::stdout().is_terminal()) {
            (true, _) => output::json(&json!({"bytes": bytes.len(), "text": str::from_utf8(&bytes).ok()}))?,
            (false, true) => output::lines(String::from_utf8_lossy(&bytes).trim_end()),
            (false, false) => output::bytes(&bytes),
        }
        Ok(())
    }
}

fn parse_planting(text: &str) -> anyhow::Result<(DeviceList, SimulatedFault)> {
    let (devices, fault) = text.split_once([':', '=']).unwrap_or(("all", text));
    Ok((devices.parse()?, SimulatedFault::named(fault)?))
}

fn parse_verdict(text: &str) -> anyhow::Result<Verdict> {
    text.trim().parse().map_err(|_| anyhow!("a verdict is pass, warn, fail, skip or error"))
}
