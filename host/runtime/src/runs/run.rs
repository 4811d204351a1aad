//! Carries out one run, and reports as it goes.

use super::choice::{ChosenTest, choose_tests};
use super::history::RunHistory;
use super::messages::{FinishedRun, MAX_CONFIG_BYTES, RunEvent, RunHeading, RunRequest};
use crate::call_error::CallError;
use crate::interfaces::progress::ProgressListener;
use crate::kinds::diagnostic::{Diagnostic, Runner, RunnerOptions, Target};
use crate::registry::Registry;
use crate::services::Services;
use accelmon_core::clock::WallClock;
use accelmon_core::health::{TestResult, Verdict};
use accelmon_core::{DeviceIndex, Moment};
use anyhow::ensure;
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{JoinSet, spawn_blocking};

const PROGRESS_PERIOD: Duration = Duration::from_millis(100);

pub struct Run {
    services: Services,
    request: RunRequest,
    tests: Vec<ChosenTest>,
    devices: Vec<DeviceIndex>,
    /// A permit for each instance, shared by all runs.
    instances: Arc<Semaphore>,
    events: mpsc::Sender<RunEvent>,
    results: Mutex<Vec<TestResult>>,
}

impl Run {
    /// Refuses a request that cannot be carried out.
    pub fn new(
        request: &RunRequest,
        registry: &Registry,
        services: Services,
        instances: Arc<Semaphore>,
    ) -> anyhow::Result<(Arc<Self>, mpsc::Receiver<RunEvent>)> {
        ensure!((1..=3).contains(&request.level), "there is no level {}; levels are 1 to 3", request.level);
        let config_bytes = request.config.as_ref().map_or(0, String::len);
        ensure!(config_bytes <= MAX_CONFIG_BYTES, "a test's config has at most {MAX_CONFIG_BYTES} bytes");
        let tests = choose_tests(request, registry)?;
        let devices = services.node.choose_devices(request.devices.as_deref())?;
        let (events, receiver) = mpsc::channel(64);
        let request = request.clone();
        let run = Self { services, request, tests, devices, instances, events, results: Mutex::default() };
        Ok((Arc::new(run), receiver))
    }

    pub async fn carry_out(self: Arc<Self>, history: &RunHistory) {
        let began = self.services.node.clock().now();
        let finished = tokio::select! {
            () = self.run_tests() => true,
            () = self.events.closed() => false,
        };
        let results = std::mem::take(&mut *self.results.lock());
        if finished {
            self.note_tested_devices(&results, began);
        }
        let cut_off = (!finished).then_some(Verdict::Error);
        let heading = RunHeading {
            id: 0,
            started: WallClock::now().unix_seconds(began),
            seconds: self.services.node.clock().now().since(began).as_secs_f64(),
            request: RunRequest { config: None, ..self.request.clone() },
            finished,
            verdict: Verdict::overall(results.iter().map(|result| result.verdict).chain(cut_off)),
            left_out: 0,
        };
        let write_id = history.add(FinishedRun { heading, results });
        let saved = self.services.saved.clone();
        // The results stand even if they cannot be saved, which the writer reports.
        spawn_blocking(move || saved.wait(write_id)).await.ok();
        self.events.send(RunEvent::Done).await.ok();
    }

    /// A device counts as tested if it has passed a test that loads it, and nothing in the run speaks against it.
    fn note_tested_devices(&self, results: &[TestResult], began: Moment) {
        let loading_tests: HashSet<_> =
            self.tests.iter().filter(|test| test.loads_devices()).map(|test| &test.name).collect();
        let mut tested = HashSet::new();
        let mut doubted = HashSet::new();
        for result in results {
            let Some(device) = result.device else { continue };
            if result.verdict > Verdict::Pass {
                doubted.insert(device);
            } else if result.verdict == Verdict::Pass && loading_tests.contains(&result.test) {
                tested.insert(device);
            }
        }
        for device in tested.difference(&doubted).filter_map(|&index| self.services.node.device(index)) {
            self.services.health.incidents.note_passed_test(&device.identity().id, began);
        }
    }

    async fn run_tests(self: &Arc<Self>) {
        let mut _paused_work = None;
        if self.tests.iter().any(ChosenTest::loads_devices) {
            let run = self.clone();
            _paused_work = spawn_blocking(move || run.services.access.compute.make_way(&run.devices)).await.ok();
        }
        for test in &self.tests {
            match &test.diagnostic {
                Ok(diagnostic) => self.run_test(diagnostic).await,
                Err(why) => self.report(TestResult::error(&test.name, None, why.clone())).await,
            }
        }
    }

    async fn run_test(self: &Arc<Self>, diagnostic: &Arc<Diagnostic>) {
        let sandbox = diagnostic.sandbox();
        let mut runs = JoinSet::new();
        for target in diagnostic.targets(&self.devices) {
            runs.spawn_on(self.clone().run_on_target(diagnostic.clone(), target), &sandbox.threads);
        }
        let first_error = runs.join_all().await.into_iter().flatten().next();
        sandbox.activity.note_call(first_error.as_ref());
    }

    /// Returns the failure of the plugin itself, if there was one.
    async fn run_on_target(self: Arc<Self>, diagnostic: Arc<Diagnostic>, target: Target) -> Option<CallError> {
        let _permit = self.instances.acquire().await;
        let mut progress = self.progress_listener(&diagnostic.sandbox().name, target.device);
        progress(0.0, String::new());
        let RunRequest { level, force, config, .. } = self.request.clone();
        let mut runner = Runner::new(&diagnostic, RunnerOptions { level, is_scheduled: false, force, config });
        let results = runner.run(&target, Some(progress)).await;
        let error = runner.error.take();
        // The instance goes first, so that the device is on its way to being free when the result is out.
        drop(runner);
        for result in results {
            self.report(result).await;
        }
        error
    }

    async fn report(&self, result: TestResult) {
        self.results.lock().push(result.clone());
        self.events.send(RunEvent::Result(result)).await.ok();
    }

    fn progress_listener(&self, test: &str, device: Option<DeviceIndex>) -> ProgressListener {
        let test = test.to_owned();
        let events = self.events.clone();
        let clock = self.services.node.clock().clone();
        let mut last_sent = Moment::DAWN;
        Box::new(move |fraction, message| {
            if clock.now().since(last_sent) >= PROGRESS_PERIOD {
                last_sent = clock.now();
                events.try_send(RunEvent::Progress { test: test.clone(), device, fraction, message }).ok();
            }
        })
    }
}
