//! Runs a health check at each of its ticks and upon news, and keeps its last results.

use super::{Diagnostic, Runner, RunnerOptions};
use accelmon_core::clock::Stage;
use accelmon_core::health::{LastResults, TestResult, Verdict};
use accelmon_core::{DeviceIndex, Moment};
use parking_lot::Mutex;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;

/// The least time between the starts of two rounds, so that a chatty kernel log costs little.
const MIN_GAP: Duration = Duration::from_millis(200);
/// Gives the reader of the kernel log time to bring the next lines of a flood.
const FLOOD_GAP: Duration = Duration::from_millis(1);
/// A check's first rounds may come before the slow readings. If they cannot tell, the next follows this soon.
const EARLY_RETRY: Duration = Duration::from_secs(1);
const EARLY_ROUNDS: usize = 4;

#[derive(Default)]
pub(super) struct CheckRounds {
    /// Held for a round, so that two never overlap.
    running: tokio::sync::Mutex<()>,
    last_results: Arc<LastResults>,
    /// When the last round that has finished began.
    last_began: watch::Sender<Option<Moment>>,
    /// When a round was last asked for outside the schedule.
    last_asked: Mutex<Option<Moment>>,
}

/// What a round asks of the next.
#[derive(Default)]
struct FollowUp {
    has_lines_left: bool,
    /// Some run could not tell, although the plugin itself works.
    is_unsure: bool,
    run_again: Option<Duration>,
}

impl Diagnostic {
    /// `None` unless it is a health check.
    pub fn last_results(&self) -> Option<Arc<LastResults>> {
        self.is_scheduled().then(|| self.rounds.last_results.clone())
    }

    pub async fn wait_for_first_round(&self) {
        self.rounds.last_began.subscribe().wait_for(Option::is_some).await.ok();
    }

    /// Whether a round that was asked for has yet to finish.
    pub fn is_still_running(&self) -> bool {
        *self.rounds.last_asked.lock() > *self.rounds.last_began.borrow()
    }

    /// Runs a health check until it is retired.
    pub async fn keep_checking(self: Arc<Self>) {
        let sandbox = self.sandbox();
        let environment = &sandbox.environment;
        let Some(every) = self.every else {
            // An earlier version may have been a health check, and nothing would close its warnings.
            if !sandbox.is_fallback {
                sandbox.services().health.incidents.abandon(|incident| incident.check == sandbox.name);
            }
            return;
        };
        if !environment.settings.mode.is_daemon() {
            return;
        }
        let clock = environment.clock();
        let ticks = clock.register(Stage::Checks);
        let mut journal_news = environment.journal_news.subscribe();
        let mut device_news = environment.device_news.subscribe();
        let mut rounds = 0;
        while !sandbox.is_retired() {
            rounds += 1;
            journal_news.mark_unchanged();
            device_news.mark_unchanged();
            let began = clock.now();
            let running = self.rounds.running.lock().await;
            let follow_up = self.run_round().await;
            drop(running);
            if follow_up.has_lines_left {
                clock.sleep(FLOOD_GAP).await;
                continue;
            }
            let early_retry = (follow_up.is_unsure && rounds <= EARLY_ROUNDS).then_some(EARLY_RETRY);
            let extra_round = follow_up.run_again.into_iter().chain(early_retry).min();
            tokio::select! {
                () = ticks.next_tick(every) => {}
                () = clock.sleep(extra_round.unwrap_or_default()), if extra_round.is_some() => {}
                _ = journal_news.changed(), if self.reads_lines() => {}
                _ = device_news.changed(), if self.watches_devices => {}
                () = sandbox.wait_for_retirement() => {}
            }
            clock.sleep_until(began + MIN_GAP).await;
        }
    }

    /// Waits for a round that begins after this call, and runs more for as long as lines of the kernel log are waiting.
    pub async fn check_now(self: Arc<Self>) {
        let clock = self.sandbox().environment.clock();
        let asked = Some(clock.now());
        *self.rounds.last_asked.lock() = asked;
        loop {
            let running = self.rounds.running.lock().await;
            // Requests share a round, or those of a busy node's epilogs would keep a slow script running for ever.
            let is_answered = *self.rounds.last_began.borrow() > asked && !self.reads_lines();
            if is_answered || !self.run_round().await.has_lines_left || self.sandbox().is_retired() {
                return;
            }
            drop(running);
            clock.sleep(FLOOD_GAP).await;
        }
    }

    /// One instance checks every physical device in turn, which costs far less than one for each.
    ///
    /// The caller holds the lock `running`.
    async fn run_round(&self) -> FollowUp {
        let sandbox = self.sandbox();
        let began = Some(sandbox.environment.clock().now());
        if sandbox.activity.check_ready().is_err() {
            self.rounds.last_began.send_replace(began);
            return FollowUp::default();
        }
        let devices = sandbox.services().node.choose_devices(None).unwrap_or_default();
        let options = RunnerOptions { level: self.level.max(1), is_scheduled: true, force: false, config: None };
        let mut runner = Runner::new(self, options);
        let mut results = Vec::new();
        for target in self.targets(&devices) {
            match &runner.error {
                // A check that loops for ever would otherwise spend its limit again on every device.
                Some(error) if error.overran => {
                    results.push(TestResult::error(&sandbox.name, target.device, error.message.clone()))
                }
                _ => results.extend(runner.run(&target, None).await),
            }
        }
        sandbox.activity.note_periodic_call(runner.error.as_ref());
        let is_unsure = results.iter().any(|result| result.verdict == Verdict::Error);
        if !is_unsure && !results.is_empty() && !sandbox.is_fallback {
            self.abandon_unchecked_devices(&results, &devices);
        }
        self.rounds.last_results.set(results);
        self.rounds.last_began.send_replace(began);
        FollowUp {
            has_lines_left: runner.has_lines_left,
            is_unsure: is_unsure && runner.error.is_none(),
            run_again: runner.run_again,
        }
    }

    /// Closes this check's warnings about devices that it no longer looks at.
    fn abandon_unchecked_devices(&self, results: &[TestResult], devices: &[DeviceIndex]) {
        let sandbox = self.sandbox();
        let services = sandbox.services();
        let id_of = |device: Option<DeviceIndex>| Some(services.node.device(device?)?.identity().id.clone());
        // A run on the node covers the devices too, although it may give them no verdict.
        let subjects = results.iter().map(|result| result.device).chain(devices.iter().copied().map(Some));
        let checked: HashSet<_> = subjects.map(id_of).collect();
        let incidents = &services.health.incidents;
        incidents.abandon(|incident| incident.check == sandbox.name && !checked.contains(&incident.device_id));
    }
}
