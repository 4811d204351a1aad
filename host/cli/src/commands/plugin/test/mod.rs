//! `accelmon plugin test`.

mod assignment;
mod expectations;
mod scenario;

use super::check::PluginUnderTest;
use crate::client::Client;
use crate::commands::{UNCHECKED, diag, fields};
use crate::output;
use accelmon_core::FieldInfo;
use accelmon_core::health::{KERNEL, Verdict};
use accelmon_runtime::{PluginStatus, Preview};
use accelmon_server::Host;
use accelmon_server::api::readings::LatestReadings;
use anyhow::{Context, bail, ensure};
use assignment::FieldValues;
use expectations::{Expectations, for_step, wrong_values};
use scenario::{Scenario, ScenarioOptions};
use serde_json::json;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

const CHECKS_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(
    after_help = "A diagnostic exits as `accelmon diag` does, unless --expect is given. Any failure to run exits 3."
)]
pub struct Test {
    #[command(flatten)]
    plugin: PluginUnderTest,
    /// Read devices and granted paths under this folder instead of simulating
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// With --root, keep the simulated devices and take only granted paths from it
    #[arg(long, requires = "root")]
    demo: bool,
    /// Exit 1 unless this comes out: a diagnostic's verdict, a derivation's [DEVICES:]FIELD=VALUE, or text in a sink's
    /// bytes. A list of verdicts or values has one for each step
    #[arg(long, value_name = "WHAT", allow_hyphen_values = true)]
    expect: Vec<String>,
    #[command(flatten)]
    run: diag::RunOptions,
    #[command(flatten)]
    scenario: ScenarioOptions,
}

/// A test whose plugin has loaded.
struct Trial<'a> {
    options: &'a Test,
    name: String,
    client: Client,
    host: Arc<Host>,
    scenario: Scenario<'a>,
    is_as_expected: bool,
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
        let expected = Expectations::parse(kind, &self.expect, &host.node);
        let expected = expected.with_context(|| format!("--expect, for the {kind} {name}"))?;
        let scenario = Scenario::prepare(&self.scenario, host.clone(), expected.longest_list())?;
        let trial = Trial { options: &self, name, client, host, scenario, is_as_expected: true };
        match expected {
            Expectations::Verdicts(verdicts) => trial.try_diagnostic(&verdicts).await,
            Expectations::Values(values) => trial.try_derivation(&values).await,
            Expectations::Texts(texts) => trial.try_sink(&texts).await,
        }
    }
}

impl Trial<'_> {
    async fn try_diagnostic(mut self, expected: &[Verdict]) -> anyhow::Result<ExitCode> {
        let json = self.options.plugin.json;
        let mut verdict = Verdict::Skip;
        let mut could_not_tell = false;
        while let Some(step) = self.scenario.next_step().await? {
            if !self.begin_showing(step) {
                continue;
            }
            let last_event = self.host.health.events.last_id();
            let diagnosing = self.options.run.diagnose(&mut self.client, vec![self.name.clone()], json);
            verdict = self.scenario.while_time_passes(diagnosing).await?;
            if !json {
                self.show_events(last_event);
            }
            if let Some(wanted) = for_step(expected, step, self.scenario.steps).filter(|&&wanted| wanted != verdict) {
                self.note_miss(step, &format!("expected {wanted}, got {verdict}"));
                could_not_tell |= verdict == Verdict::Error;
            }
        }
        Ok(match expected {
            [] => diag::exit_code(verdict),
            _ if could_not_tell => ExitCode::from(UNCHECKED),
            _ => self.exit_code(),
        })
    }

    async fn try_derivation(mut self, expected: &[FieldValues]) -> anyhow::Result<ExitCode> {
        let mut own: Vec<FieldInfo> = self.client.get("/api/v1/fields").await?;
        own.retain(|field| field.plugin.as_ref() == Some(&self.name));
        let names = own.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(",");
        let query = format!("/api/v1/latest?devices={}&fields={names}", self.options.run.devices);
        while let Some(step) = self.scenario.next_step().await? {
            if let Some(error) = self.options.plugin.status(&mut self.client).await?.call_error {
                bail!("{} failed: {error}", self.name);
            }
            if !self.begin_showing(step) {
                continue;
            }
            let latest: LatestReadings = self.client.get(&query).await?;
            if self.options.plugin.json {
                output::json(&latest)?;
            } else {
                fields::print_values(&own, &latest);
            }
            for miss in wrong_values(expected, step, self.scenario.steps) {
                self.note_miss(step, &miss);
            }
        }
        Ok(self.exit_code())
    }

    /// The built-in checks run at each step, so that a fault becomes an incident. The sink then gets one batch.
    async fn try_sink(mut self, expected: &[String]) -> anyhow::Result<ExitCode> {
        ensure!(self.options.run.devices.0.is_none(), "a sink encodes every device, so --devices does not apply");
        while self.scenario.next_step().await?.is_some() {
            self.scenario.while_time_passes(self.host.plugins.check_now(CHECKS_TIMEOUT)).await;
        }
        let preview = self.host.plugins.preview(&self.name).await.with_context(|| format!("{} failed", self.name))?;
        self.show_bytes(&preview)?;
        let extra_bodies = preview.extra_requests.iter().map(|(_, bytes)| bytes);
        let texts: Vec<_> = extra_bodies.chain([&preview.bytes]).map(|bytes| String::from_utf8_lossy(bytes)).collect();
        for missing in expected.iter().filter(|&wanted| !texts.iter().any(|text| text.contains(wanted))) {
            output::note(&format!("expected {missing:?} in its bytes"));
            self.is_as_expected = false;
        }
        Ok(self.exit_code())
    }

    /// Returns whether this step is shown, and if so prints its heading.
    fn begin_showing(&self, step: usize) -> bool {
        if self.scenario.shows_each_step && !self.options.plugin.json {
            output::lines(&format!("{}Step {step}:", if step > 1 { "\n" } else { "" }));
        }
        self.scenario.shows_each_step || step == self.scenario.steps
    }

    fn show_events(&self, after: u64) {
        let raised = self.host.health.events.find(|event| event.id > after && event.source == KERNEL);
        let lines: Vec<_> = raised
            .iter()
            .map(|event| format!("{} ({}): {}", event.what.kind, event.what.class, event.what.message))
            .collect();
        if !lines.is_empty() {
            output::section("It raised these events:", &lines.join("\n"));
        }
    }

    fn show_bytes(&self, Preview { bytes, extra_requests }: &Preview) -> anyhow::Result<()> {
        let describe = |bytes: &[u8]| json!({"bytes": bytes.len(), "text": str::from_utf8(bytes).ok()});
        if self.options.plugin.json {
            let mut described = describe(bytes);
            for (path, bytes) in extra_requests {
                described["also"][path] = describe(bytes);
            }
            return output::json(&described);
        }
        if bytes.is_empty() && extra_requests.is_empty() {
            output::note("It encoded nothing. To give it an incident, add such as: --fault 4:ecc");
        } else if std::io::stdout().is_terminal() {
            output::lines(String::from_utf8_lossy(bytes).trim_end());
        } else {
            output::bytes(bytes);
        }
        for (path, bytes) in extra_requests {
            output::note(&format!("It also sends to {path}:\n{}", String::from_utf8_lossy(bytes).trim_end()));
        }
        Ok(())
    }

    fn note_miss(&mut self, step: usize, miss: &str) {
        self.is_as_expected = false;
        output::note(&if self.scenario.shows_each_step { format!("step {step}: {miss}") } else { miss.into() });
    }

    fn exit_code(&self) -> ExitCode {
        if self.is_as_expected { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
