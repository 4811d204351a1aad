//! `accelmon plugin check`.

use crate::client::{Client, EngineNeeds};
use crate::config::{Common, Settings};
use crate::output;
use accelmon_runtime::{PluginList, PluginSource, PluginStatus, plugin_name};
use anyhow::Context;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    plugin: PluginUnderTest,
}

/// A plugin file to load on its own, with no daemon.
#[derive(clap::Args)]
pub struct PluginUnderTest {
    /// The .wasm file, with NAME.toml beside it if there is one; or a sidecar alone, such as a script's
    pub file: PathBuf,
    /// The main config, for its limits on plugins
    #[arg(long, env = "ACCELMON_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Keep saved state and compiled code here [default: state lasts for this run]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl PluginUnderTest {
    /// Starts an engine with this file, over simulated devices or those under `root`.
    pub async fn load(&self, root: Option<PathBuf>, demo: bool) -> anyhow::Result<Client> {
        self.file.metadata().with_context(|| format!("cannot read {}", self.file.display()))?;
        let common = Common { config: self.config.clone(), state: self.state.clone(), demo, root, ..Common::default() };
        let settings: Settings = common.settle()?;
        output::start_log(tracing::Level::ERROR, false);
        Client::start(&common, &settings, PluginSource::File(self.file.clone()), EngineNeeds::AllReadings).await
    }

    pub async fn status(&self, client: &mut Client) -> anyhow::Result<PluginStatus> {
        let list: PluginList = client.get("/api/v1/plugins").await?;
        let name = plugin_name(&self.file);
        list.plugins.into_iter().find(|plugin| plugin.name == name).context("the plugin has gone")
    }
}

impl Check {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let mut client = self.plugin.load(None, true).await?;
        let status = self.plugin.status(&mut client).await?;
        if self.plugin.json {
            output::json(&status)?;
        } else {
            print(&status);
        }
        Ok(if status.load_error.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn print(status: &PluginStatus) {
    let needs = status.needs.grants.iter().cloned().chain(status.needs.paths.iter().map(|path| format!("read {path}")));
    let needs = Some(needs.collect::<Vec<_>>().join(", ")).filter(|needs| !needs.is_empty());
    let facts = [
        ("name", Some(status.name.clone())),
        ("kind", status.kind.map(|kind| kind.to_string())),
        ("version", status.version.clone()),
        ("digest", status.digest.clone()),
        ("plugin API", status.api_version.clone()),
        ("summary", status.summary.clone()),
        ("needs", needs.or(status.summary.as_ref().map(|_| "no grant".into()))),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some(vec![name.into(), value?]));
    output::table(&[""; 0], facts.chain(status.details.iter().map(|(name, value)| vec![name.clone(), value.clone()])));
    match (&status.load_error, status.serving) {
        (Some(error), _) => output::section("This host would not load it:", error),
        (None, true) => output::lines("\nThis host would load it."),
        (None, false) => output::lines("\nIts sidecar disables it."),
    }
}
