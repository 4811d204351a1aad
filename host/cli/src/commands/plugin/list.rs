//! `accelmon plugin list`.

use crate::client::{Client, ClientOptions, EngineNeeds};
use crate::output;
use accelmon_runtime::{PluginList, PluginState, PluginStatus};
use std::process::ExitCode;

/// Of a digest. The JSON has all of it.
const SHOWN_DIGITS: usize = 12;

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    options: ClientOptions,
}

impl List {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let list: PluginList =
            Client::open(&self.options.common, EngineNeeds::Plugins).await?.get("/api/v1/plugins").await?;
        if self.options.json {
            return output::json(&list).map(|()| ExitCode::SUCCESS);
        }
        output::table(
            &["NAME", "KIND", "VERSION", "DIGEST", "STATE", "SOURCE", "SUMMARY"],
            list.plugins.iter().map(row),
        );
        if let Some(error) = &list.folder_error {
            output::section("The folder is not being read:", error);
        }
        list.plugins.iter().for_each(explain);
        Ok(ExitCode::SUCCESS)
    }
}

fn row(plugin: &PluginStatus) -> Vec<String> {
    let or_dash = |text: Option<String>| text.unwrap_or("-".into());
    let state = match plugin.state {
        _ if plugin.fallback => format!("{}; the built-in runs with its defaults", plugin.state),
        PluginState::Compiling | PluginState::Rejected if plugin.serving => {
            format!("{}; last good version runs", plugin.state)
        }
        state => state.to_string(),
    };
    let file = plugin.source.to_string().rsplit('/').next().unwrap_or_default().into();
    let kind = or_dash(plugin.kind.map(|kind| kind.to_string()));
    let version = or_dash(plugin.version.clone());
    let digest = or_dash(plugin.digest.as_ref().map(|digest| digest.chars().take(SHOWN_DIGITS).collect()));
    vec![plugin.name.clone(), kind, version, digest, state, file, or_dash(plugin.summary.clone())]
}

fn explain(plugin: &PluginStatus) {
    let PluginStatus { name, failures, calls, restarts, .. } = plugin;
    if let Some(error) = &plugin.load_error {
        output::section(&format!("{name} is rejected:"), error);
    }
    if let Some(error) = &plugin.call_error {
        let retry = plugin.retry_in_seconds.map(|seconds| format!(", next in {seconds:.0} s")).unwrap_or_default();
        output::section(&format!("{name} failed {failures} of {calls} calls ({restarts} restarts{retry}):"), error);
    }
    if let Some(sink) = &plugin.delivery {
        let counts = format!(
            "sent {} samples in {} batches; {} attempts failed; dropped {} samples in {} batches; {} batches ({}) wait",
            sink.sent_samples,
            sink.sent_batches,
            sink.failed_attempts,
            sink.dropped_samples,
            sink.dropped_batches,
            sink.backlog_batches,
            bytesize::ByteSize(sink.backlog_bytes)
        );
        let error = sink.last_error.as_ref().map(|error| format!("\nlast error: {error}")).unwrap_or_default();
        output::section(&format!("{name} delivers to {}:", sink.destination), &(counts + &error));
    }
    if plugin.dropped_log_lines > 0 {
        output::section(&format!("{name} logs too much:"), &format!("{} lines were dropped", plugin.dropped_log_lines));
    }
}
