//! `accelmon record`.

mod figures;
mod recorder;
mod summary;

use crate::child::Signals;
use crate::client::{Client, EngineNeeds};
use crate::config::Common;
use crate::output;
use accelmon_core::store::Device;
use accelmon_core::units;
use accelmon_core::{FieldId, Node, catalog};
use accelmon_runtime::PluginSource;
use accelmon_server::api::readings::select_fields;
use accelmon_server::device_list::DeviceList;
use anyhow::{Context, ensure};
use futures_util::future::OptionFuture;
use recorder::Recorder;
use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::MissedTickBehavior;

/// If the recorder is killed, at most this much of the recording is lost.
const WRITE_PERIOD: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(after_help = "SIGUSR1 pauses and SIGUSR2 resumes. The command finds our process id in $ACCELMON_RECORD_PID.")]
pub struct Record {
    /// The file. Its extension names the sink: .pftrace, .csv, .jsonl, or one of your own
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Samples a second, up to 1000
    #[arg(long, default_value_t = 100.0, value_name = "HZ")]
    rate: f64,
    /// all, none, or such as 0,1,5-8
    #[arg(long, default_value = "all", value_name = "LIST")]
    devices: DeviceList,
    /// Fields or families [default: utilization, the main temperature, power and memory_used]
    #[arg(long, value_name = "LIST")]
    fields: Option<String>,
    /// Stop recording after this long; a command runs on
    #[arg(long)]
    duration: Option<units::Span>,
    /// Wait for SIGUSR2 before recording
    #[arg(long)]
    paused: bool,
    /// Print the summary as JSON, on stdout
    #[arg(long)]
    json: bool,
    #[arg(last = true)]
    command: Vec<OsString>,
    #[command(flatten, next_help_heading = "Where to read from")]
    common: Common,
}

impl Record {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        ensure!((0.01..=1000.0).contains(&self.rate), "the rate is from 0.01 to 1000 samples a second");
        let mut pause = signal(SignalKind::user_defined1())?;
        let mut resume = signal(SignalKind::user_defined2())?;
        let (client, mut recorder) = self.prepare().await?;
        let mut signals = Signals::catch()?;
        if !self.paused {
            recorder.resume();
        }
        let mut ended = pin!(async {
            if self.command.is_empty() {
                signals.next().await;
                return 0;
            }
            signals.run(&self.command, &[("ACCELMON_RECORD_PID", std::process::id().to_string())]).await
        });
        let mut time_up = pin!(OptionFuture::from(self.duration.map(|duration| tokio::time::sleep(duration.into()))));
        let mut writes = tokio::time::interval(WRITE_PERIOD);
        writes.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut code = None;
        let mut outcome = Ok(());
        while outcome.is_ok() && code.is_none() {
            tokio::select! {
                biased;
                exit = &mut ended => code = Some(exit),
                _ = &mut time_up, if self.duration.is_some() => break,
                _ = pause.recv() => outcome = recorder.pause().await,
                _ = resume.recv() => recorder.resume(),
                _ = writes.tick() => outcome = recorder.write().await,
            }
        }
        let outcome =
            outcome.and(recorder.pause().await).with_context(|| format!("cannot write {}", self.output.display()));
        // The command runs to its end even if the recording has failed or its time is up.
        drop(client);
        let code = match code {
            None if !self.command.is_empty() => ended.await,
            code => code.unwrap_or(0),
        };
        outcome?;
        let summary = recorder.summary();
        if self.json {
            output::json(&summary)?
        } else {
            summary.print(&self.output)
        }
        Ok(code.into())
    }

    /// Makes every check that can refuse the recording, before the file is touched or the command is started.
    async fn prepare(&self) -> anyhow::Result<(Client, Recorder)> {
        let extension = self.output.extension().and_then(|extension| extension.to_str()).map(str::to_lowercase);
        let sink = extension.context("the file needs an extension, such as .pftrace, .csv or .jsonl")?;
        output::start_log(self.common.log.unwrap_or(tracing::Level::WARN), false);
        let mut settings = self.common.settle()?;
        settings.config.sampling.history = Duration::ZERO;
        let client = Client::start(
            &self.common,
            &settings,
            PluginSource::Folder(settings.plugins.clone()),
            EngineNeeds::Plugins,
        )
        .await?;
        let host = client.host().context("a recording runs in this process")?;
        let indexes = host.node.choose_devices(self.devices.0.as_deref())?;
        ensure!(self.devices.0.is_some() || !indexes.is_empty(), "no devices were found; `accelmon doctor` says why");
        let devices: Vec<_> = indexes.iter().filter_map(|&index| host.node.device(index)).collect();
        let fields = self.choose_fields(&host.node, &devices)?;
        let recording = host.plugins.record(&sink, indexes, fields.clone()).await;
        let recording =
            recording.with_context(|| format!("cannot write .{sink} files; try .pftrace, .csv or .jsonl"))?;
        let file = File::create(&self.output).with_context(|| format!("cannot create {}", self.output.display()))?;
        let period = Duration::from_secs_f64(1.0 / self.rate);
        let recorder = Recorder::new(host.node.clone(), recording, file, devices, fields, period);
        Ok((client, recorder))
    }

    fn choose_fields(&self, node: &Node, devices: &[Arc<Device>]) -> anyhow::Result<Vec<FieldId>> {
        if let Some(names) = &self.fields {
            return select_fields(&node.fields(), names);
        }
        let mut temperatures: Vec<_> =
            devices.iter().map(|device| device.lock().stand_in(catalog::TEMPERATURE_EDGE)).collect();
        temperatures.sort_unstable();
        temperatures.dedup();
        Ok([vec![catalog::UTILIZATION], temperatures, vec![catalog::POWER, catalog::MEMORY_USED]].concat())
    }
}
