//! Decides when a worker with concurrent calls is started, probed and replaced.
//!
//! No thread watches the worker. Scans, and reads that fail or are kept waiting, do the checking, so a healthy node
//! pays nothing for it.

use super::batch::Batcher;
use super::policy::{IsolatedDriver, Timeouts};
use super::protocol::DriverRequest;
use super::threaded_worker::{Ended, Ending, ThreadedWorker};
use super::{hosted, probe};
use crate::client::Worker;
use crate::process::abandoned;
use crate::service::Message;
use accelmon_core::Moment;
use accelmon_core::driver::{Finding, FindingLevel, Scan};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

/// After a worker has run for this long, the delays start from their shortest again.
const BACKOFF_RESET_AFTER: Duration = Duration::from_secs(60);

pub struct WorkerSupervisor<D: IsolatedDriver> {
    settings: D::Settings,
    state: Mutex<SupervisorState<D>>,
}

struct SupervisorState<D: IsolatedDriver> {
    /// Its backoffs grow with each failure.
    timeouts: Timeouts,
    current: Option<Arc<RunningDriver<D>>>,
    /// No worker is started before this.
    next_start: Moment,
    /// The findings of the last scan, which stand while there is no worker.
    findings: Vec<Finding>,
    /// The key of every card that any worker has listed.
    expected_cards: BTreeSet<String>,
    probe: ProbeState<D>,
    is_closed: bool,
}

enum ProbeState<D: IsolatedDriver> {
    /// Every expected card is up.
    Unneeded,
    Due(Moment),
    Running(Arc<ThreadedWorker<D::Settings>>),
}

/// One worker, with what it was started with.
pub struct RunningDriver<D: IsolatedDriver> {
    pub worker: ThreadedWorker<D::Settings>,
    settings: D::Settings,
    pub batcher: Batcher<D::Settings>,
}

impl<D: IsolatedDriver> ProbeState<D> {
    /// It may block, so it must not be called with the supervisor's lock held.
    fn cancel(self) {
        if let Self::Running(worker) = self {
            worker.stop(Ending::Unneeded);
        }
    }
}

impl<D: IsolatedDriver> SupervisorState<D> {
    /// What a scan gives while there is no worker.
    fn idle_scan(&self, interruption: Option<String>) -> Scan {
        Scan { findings: self.findings.clone(), interruption, next_scan: Some(self.next_start), ..Scan::default() }
    }

    fn found_nothing(&mut self, findings: Vec<Finding>) -> Scan {
        // Devices that were there earlier are likely to be back soon, as after a reload of the kernel's driver.
        let backoff =
            if self.expected_cards.is_empty() { &mut self.timeouts.search } else { &mut self.timeouts.restart };
        self.next_start = Moment::now() + backoff.next_delay();
        self.findings = findings;
        self.idle_scan(None)
    }

    fn failed(&mut self, settings: &D::Settings, reason: String) -> Scan {
        let delay = self.timeouts.restart.next_delay();
        tracing::warn!("{reason}; trying again in {delay:?}");
        self.next_start = Moment::now() + delay;
        self.findings.retain(|finding| finding.level == FindingLevel::Problem);
        self.findings.push(D::explain_failure(settings, reason.clone()));
        self.idle_scan(Some(reason))
    }
}

impl<D: IsolatedDriver> WorkerSupervisor<D> {
    pub fn new(settings: D::Settings, timeouts: Timeouts) -> Self {
        let state = SupervisorState {
            timeouts,
            current: None,
            next_start: Moment::DAWN,
            findings: Vec::new(),
            expected_cards: BTreeSet::new(),
            probe: ProbeState::Unneeded,
            is_closed: false,
        };
        Self { settings, state: Mutex::new(state) }
    }

    pub fn current(&self) -> Option<Arc<RunningDriver<D>>> {
        self.state.lock().current.clone()
    }

    pub fn scan(self: &Arc<Self>) -> Scan {
        match self.current() {
            Some(running) => self.scan_running(&running),
            None => self.start_and_scan(),
        }
    }

    /// Stops the worker and any probe, and starts no more.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        let current = state.current.take();
        let probe = std::mem::replace(&mut state.probe, ProbeState::Unneeded);
        drop(state);
        if let Some(running) = current {
            running.worker.stop(Ending::Unneeded);
        }
        probe.cancel();
    }

    fn start_and_scan(self: &Arc<Self>) -> Scan {
        let state = self.state.lock();
        if Moment::now() < state.next_start {
            return state.idle_scan(None);
        }
        drop(state);
        let located = D::locate(&self.settings);

        // The lock is held over the spawn, so that `close` either prevents the worker or finds it.
        let mut state = self.state.lock();
        if state.is_closed {
            return Scan::default();
        }
        state.findings.clear();
        let settings = match located {
            Ok(settings) => settings,
            Err(findings) => return state.found_nothing(findings),
        };
        let worker = match Worker::spawn(hosted::role::<D>(D::ROLE)) {
            Ok(worker) => ThreadedWorker::new(worker, state.timeouts.clone()),
            Err(error) => return state.failed(&settings, format!("{error:#}")),
        };
        let running = Arc::new(RunningDriver { worker, settings, batcher: Batcher::new() });
        state.current = Some(running.clone());
        let deadline = Moment::now() + state.timeouts.start;
        drop(state);

        let first_scan = running.worker.load(&running.settings, deadline).and_then(|loaded| match loaded {
            Ok(()) => scan_until(&running.worker, deadline),
            Err(finding) => Ok(Scan::new(Vec::new(), vec![finding])),
        });
        match first_scan {
            Ok(scan) if scan.cards.is_empty() => {
                // With no worker left, nothing keeps the kernel's driver from being loaded or reloaded.
                running.worker.stop(Ending::Unneeded);
                let mut state = self.state.lock();
                state.current = None;
                state.found_nothing(scan.findings)
            }
            Ok(scan) => self.accept_scan(&running, Scan { is_fresh_start: true, ..scan }),
            Err(Ended) => self.report_ending(&running),
        }
    }

    fn scan_running(self: &Arc<Self>, running: &Arc<RunningDriver<D>>) -> Scan {
        let timeout = self.state.lock().timeouts.start;
        let worker = &running.worker;
        match worker.close_unused_sources().and_then(|()| scan_until(worker, Moment::now() + timeout)) {
            Ok(scan) => self.accept_scan(running, scan),
            Err(Ended) => self.report_ending(running),
        }
    }

    fn accept_scan(self: &Arc<Self>, running: &Arc<RunningDriver<D>>, scan: Scan) -> Scan {
        running.worker.set_cards(&scan.cards);
        let mut state = self.state.lock();
        state.expected_cards.extend(scan.cards.iter().map(|card| card.key.clone()));
        state.findings.clone_from(&scan.findings);
        drop(state);
        let next_check = self.end_or_probe_if_due(running);
        if running.worker.ending().is_some() {
            return self.report_ending(running);
        }
        Scan { next_scan: Some(next_check), interruption: None, ..scan }
    }

    /// Tells the sampler that the worker has ended, and decides when the next one starts.
    fn report_ending(&self, running: &RunningDriver<D>) -> Scan {
        let mut state = self.state.lock();
        state.current = None;
        let probe = std::mem::replace(&mut state.probe, ProbeState::Unneeded);
        let scan = match running.worker.ending().cloned() {
            Some(Ending::Failed(reason)) => state.failed(&running.settings, reason),
            Some(Ending::Outdated) => {
                let reason = format!("the {} worker is restarting to take back a device", D::ROLE);
                state.idle_scan(Some(reason))
            }
            Some(Ending::Unneeded) | None => Scan::default(),
        };
        drop(state);
        probe.cancel();
        scan
    }

    /// Ends a worker that reaches no card, and starts a probe if one is due. Returns when to check again.
    pub fn end_or_probe_if_due(self: &Arc<Self>, running: &Arc<RunningDriver<D>>) -> Moment {
        let all_down_deadline = running.worker.end_if_all_down();
        let up = running.worker.cards_up();
        let now = Moment::now();
        let mut state = self.state.lock();
        if state.is_closed || running.worker.ending().is_some() {
            return now;
        }
        let is_settled = now >= running.worker.started + BACKOFF_RESET_AFTER;
        if is_settled {
            state.timeouts.restart.reset();
        }
        let has_problems = state.findings.iter().any(|finding| finding.level == FindingLevel::Problem);
        let is_healthy = up == state.expected_cards && !has_problems;
        match state.probe {
            ProbeState::Running(_) => {}
            _ if is_healthy => {
                state.probe = ProbeState::Unneeded;
                if is_settled {
                    state.timeouts.probe.reset();
                }
            }
            ProbeState::Due(due) if now < due => {}
            ProbeState::Due(_) => {
                state.probe = match self.start_probe(running, up, &state.timeouts) {
                    Some(fresh) => ProbeState::Running(fresh),
                    None => ProbeState::Due(now + state.timeouts.probe.next_delay()),
                };
            }
            ProbeState::Unneeded => state.probe = ProbeState::Due(now + state.timeouts.probe.next_delay()),
        }
        match state.probe {
            ProbeState::Due(due) => due.min(all_down_deadline),
            _ => all_down_deadline,
        }
    }

    /// Returns `None` if no probe can be started now.
    fn start_probe(
        self: &Arc<Self>,
        running: &Arc<RunningDriver<D>>,
        up: BTreeSet<String>,
        timeouts: &Timeouts,
    ) -> Option<Arc<ThreadedWorker<D::Settings>>> {
        // A probe could get stuck in the kernel too, and use up the allowance that a real restart needs.
        if abandoned(D::ROLE) > 0 {
            return None;
        }
        let worker = Worker::spawn(hosted::role::<D>(D::ROLE)).ok()?;
        let fresh = Arc::new(ThreadedWorker::new(worker, timeouts.clone()));
        let run = {
            let supervisor = self.clone();
            let running = running.clone();
            let fresh = fresh.clone();
            let timeouts = timeouts.clone();
            move || {
                let outcome = probe::reaches_more(&fresh, &running.settings, &up, timeouts.start, timeouts.call);
                fresh.stop(Ending::Unneeded);
                // If the running worker has got a card back meanwhile, the probe's success is no reason to replace it.
                if matches!(outcome, Ok(true)) && running.worker.cards_up().is_subset(&up) {
                    running.worker.stop(Ending::Outdated);
                }
                supervisor.probe_ended(&fresh);
            }
        };
        std::thread::Builder::new().name("recovery-probe".into()).spawn(run).ok()?;
        Some(fresh)
    }

    fn probe_ended(&self, fresh: &Arc<ThreadedWorker<D::Settings>>) {
        let mut state = self.state.lock();
        if matches!(&state.probe, ProbeState::Running(worker) if Arc::ptr_eq(worker, fresh)) {
            state.probe = ProbeState::Unneeded;
        }
    }
}

fn scan_until<Settings: Message>(worker: &ThreadedWorker<Settings>, deadline: Moment) -> Result<Scan, Ended> {
    worker.call(DriverRequest::Scan, |_| {
        if Moment::now() >= deadline {
            worker.fail_in_scan();
        }
    })
}
