//! Runs diagnostics when asked, and reports as they go.

use super::result::error_result;
use super::{Runner, SavedRun, TestResult, Verdict};
use crate::plugin::{Plugin, Role};
use crate::plugins::Shared;
use crate::settings::Grant;
use crate::{PluginKind, PluginState, Plugins};
use accelmon_core::clock::WallClock;
use accelmon_core::text::clip;
use accelmon_core::{DeviceIndex, Moment};
use anyhow::{bail, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_blocking};

const PROGRESS_PERIOD: Duration = Duration::from_millis(100);
pub const MAX_CONFIG_BYTES: usize = 32 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub level: u8,
    /// Run whatever their level. Empty for all tests up to `level`.
    #[serde(default)]
    pub tests: Vec<String>,
    /// `None` for every physical device.
    #[serde(default)]
    pub devices: Option<Vec<DeviceIndex>>,
    /// Load devices even if somebody else may be using them.
    #[serde(default)]
    pub force: bool,
    /// For any test that asks for it, as `stress` does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Event {
    Progress {
        test: String,
        device: Option<DeviceIndex>,
        fraction: f64,
        message: String,
    },
    Result(TestResult),
    /// Tells a finished run from one that was cut off.
    Done,
}

/// A test to run, or why it cannot be.
type Chosen = (String, Result<Arc<Plugin>, String>);

impl Plugins {
    /// Runs tests one after another, each on its devices side by side. Dropping the receiver stops the run.
    pub fn diagnose(&self, request: &Request) -> anyhow::Result<mpsc::Receiver<Event>> {
        ensure!((1..=3).contains(&request.level), "there is no level {}; levels are 1 to 3", request.level);
        let config_bytes = request.config.as_ref().map_or(0, String::len);
        ensure!(config_bytes <= MAX_CONFIG_BYTES, "a test's config has at most {MAX_CONFIG_BYTES} bytes");
        let tests = self.choose_tests(request)?;
        let request = request.clone();
        let devices = self.shared.node.choose_devices(request.devices.as_deref())?;
        let (events, receiver) = mpsc::channel(64);
        let run = Run { shared: self.shared.clone(), request, devices, events, results: Mutex::default() };
        self.shared.threads.built_in.spawn(Arc::new(run).carry_out(tests));
        Ok(receiver)
    }

    fn choose_tests(&self, request: &Request) -> anyhow::Result<Vec<Chosen>> {
        let mut known = self.list().plugins;
        // A file that did not get as far as showing its kind may be a diagnostic.
        known.retain(|plugin| plugin.kind.is_none_or(|kind| kind == PluginKind::Diagnostic));
        let is_named = |name: &str, test: &String| name.eq_ignore_ascii_case(test.trim());
        if let Some(test) = request.tests.iter().find(|test| !known.iter().any(|plugin| is_named(&plugin.name, test))) {
            let names: Vec<_> =
                known.iter().filter(|plugin| plugin.kind.is_some()).map(|plugin| &*plugin.name).collect();
            bail!("there is no diagnostic named {:?}; there are: {}", clip(test, 80), names.join(", "));
        }
        let chosen = known.into_iter().filter_map(|status| {
            let plugin = self.shared.serving(&status.name).map_err(Option::unwrap_or_default);
            let wanted = match plugin.as_deref().map(|plugin| &plugin.role) {
                _ if !request.tests.is_empty() => request.tests.iter().any(|test| is_named(&status.name, test)),
                Ok(Role::Diagnostic(diagnostic)) => (1..=request.level).contains(&diagnostic.level),
                // A check that is installed but cannot run must not look like a pass.
                _ => status.kind.is_some() && !matches!(status.state, PluginState::Disabled | PluginState::Available),
            };
            wanted.then_some((status.name, plugin))
        });
        let mut chosen: Vec<Chosen> = chosen.collect();
        // The quick ones come first, so that a plain fault shows before minutes of load.
        chosen.sort_by_key(|(_, plugin)| match plugin.as_deref().map(|plugin| &plugin.role) {
            Ok(Role::Diagnostic(diagnostic)) => diagnostic.level,
            _ => 0,
        });
        Ok(chosen)
    }
}

struct Run {
    shared: Arc<Shared>,
    request: Request,
    devices: Vec<DeviceIndex>,
    events: mpsc::Sender<Event>,
    results: Mutex<Vec<TestResult>>,
}

impl Run {
    async fn carry_out(self: Arc<Self>, tests: Vec<Chosen>) {
        let began = Moment::now();
        let is_loading = |(_, plugin): &&Chosen| plugin.as_ref().is_ok_and(|plugin| loads_devices(plugin));
        let loading_tests: Vec<_> = tests.iter().filter(is_loading).map(|(name, _)| name.clone()).collect();
        let finished = tokio::select! { () = self.run_tests(tests) => true, () = self.events.closed() => false };
        if finished {
            self.note_tested_devices(&loading_tests, began);
        }
        let started = WallClock::now().unix_seconds(began);
        let seconds = Moment::now().since(began).as_secs_f64();
        let request = Request { config: None, ..self.request.clone() };
        let record = SavedRun::new(request, started, seconds, finished, std::mem::take(&mut self.results.lock()));
        let saved = self.shared.saved.clone();
        let ticket = self.shared.runs.add(record);
        // The results stand even if they cannot be saved, which the writer reports.
        spawn_blocking(move || saved.wait(ticket)).await.ok();
        self.events.send(Event::Done).await.ok();
        self.shared.shed_idle_code();
    }

    /// A device counts as tested if it has passed a test that loads it, and nothing in the run speaks against it.
    fn note_tested_devices(&self, loading_tests: &[String], began: Moment) {
        let results = self.results.lock();
        let is_bad = |result: &&TestResult| !matches!(result.verdict, Verdict::Pass | Verdict::Skip);
        let doubted: HashSet<_> = results.iter().filter(is_bad).map(|result| result.device).collect();
        let passed =
            results.iter().filter(|result| result.verdict == Verdict::Pass && loading_tests.contains(&result.test));
        let tested: HashSet<_> =
            passed.filter(|result| !doubted.contains(&result.device)).flat_map(|result| result.device).collect();
        for device in tested.into_iter().filter_map(|index| self.shared.node.device(index)) {
            self.shared.health.incidents.note_passed_test(&device.identity().id, began);
        }
    }

    async fn run_tests(self: &Arc<Self>, tests: Vec<Chosen>) {
        let loads_devices = tests.iter().flat_map(|(_, plugin)| plugin).any(|plugin| loads_devices(plugin));
        let run = self.clone();
        let make_way = move || loads_devices.then(|| run.shared.access.compute.make_way(&run.devices));
        let _way = spawn_blocking(make_way).await;
        for (name, plugin) in tests {
            match plugin {
                Ok(plugin) => self.run_test(&name, &plugin).await,
                Err(why) => self.report(error_result(name, None, why)).await,
            }
        }
    }

    async fn run_test(self: &Arc<Self>, name: &str, plugin: &Arc<Plugin>) {
        let Role::Diagnostic(diagnostic) = &plugin.role else { return };
        let mut runs = JoinSet::new();
        for target in diagnostic.targets(&self.devices) {
            let run = self.clone();
            let plugin = plugin.clone();
            let test = name.to_owned();
            let threads = plugin.threads().clone();
            let one_run = async move {
                let _turn = run.shared.diagnostic_turns.acquire().await;
                let mut progress = Box::new(progress(test, target.device, run.events.clone()));
                progress(0.0, String::new());
                let Request { level, force, config, .. } = run.request.clone();
                let mut runner = Runner::new(&plugin, level, false);
                runner.force = force;
                runner.config = config;
                let result = runner.run(&target, Some(progress)).await;
                // The instance goes first, so that the device is on its way to being free when the result is out.
                let fault = runner.fault.take();
                drop(runner);
                run.report(result).await;
                fault
            };
            runs.spawn_on(one_run, &threads);
        }
        let fault = runs.join_all().await.into_iter().flatten().next();
        plugin.record.note_run(name, fault.as_ref());
    }

    async fn report(&self, result: TestResult) {
        self.results.lock().push(result.clone());
        self.events.send(Event::Result(result)).await.ok();
    }
}

fn loads_devices(plugin: &Plugin) -> bool {
    plugin.program.sandbox.has_grant(Grant::loads_devices)
}

fn progress(test: String, device: Option<DeviceIndex>, events: mpsc::Sender<Event>) -> impl FnMut(f64, String) {
    let mut last: Option<Instant> = None;
    move |fraction, message| {
        if last.is_none_or(|last| last.elapsed() >= PROGRESS_PERIOD) {
            last = Some(Instant::now());
            events.try_send(Event::Progress { test: test.clone(), device, fraction, message }).ok();
        }
    }
}
