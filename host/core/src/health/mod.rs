//! What has happened to the devices, and what is wrong with them now. Both outlast a restart.
//!
//! Memory holds the truth and the saved state follows it, so a full disk does not blind the checks.

mod bus;
mod checks;
mod drain;
mod event;
mod event_log;
mod incidents;
mod journal;
mod lines;
mod saved;
mod summary;
mod verdict;

pub use bus::{Binding, Bus, BusDevice};
pub use checks::{CheckStatus, InstalledCheck, LastResults};
pub use drain::DrainRule;
pub use event::{Event, EventClass, EventCount, EventDraft, Occurrence, kind};
pub use incidents::{CheckOutcome, Incident, Incidents, Observation, Problem, Severity};
pub use journal::{ClassifiedLine, Journal, Submission};
pub use lines::{KERNEL, KernelCursor, Line, LineSubject, Reader};
pub use summary::{Coverage, HealthSummary};
pub use verdict::{Measurement, TestResult, Verdict};

use crate::Node;
use crate::state::{STATE_CHECK, SavedState};
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;

pub struct Health {
    pub events: Arc<Journal>,
    pub incidents: Incidents,
    node: Arc<Node>,
    saved: Arc<SavedState>,
    installed: Mutex<Arc<[InstalledCheck]>>,
}

impl Health {
    /// An incident that is not lasting closes once its check has found nothing for `clear_after`.
    pub fn start(node: &Arc<Node>, saved: Arc<SavedState>, clear_after: Duration) -> anyhow::Result<Arc<Self>> {
        let events = Journal::start(node, saved.clone())?;
        let incidents = Incidents::load(saved.clone(), events.clone(), node.clock().clone(), clear_after)?;
        let health = Self { events, incidents, node: node.clone(), saved, installed: Mutex::default() };
        if let Some(loss) = health.saved.loss() {
            health.report_loss(&loss);
        }
        Ok(Arc::new(health))
    }

    /// Whoever loads the checks calls this after each change.
    pub fn set_installed_checks(&self, installed: Vec<InstalledCheck>) {
        *self.installed.lock() = installed.into();
    }

    pub fn checks(&self) -> Vec<CheckStatus> {
        let installed = self.installed.lock().clone();
        let mut checks: Vec<_> = installed.iter().map(InstalledCheck::status).collect();
        self.saved.check_disk();
        // While the state cannot be saved, a fault that is found may be forgotten at the next boot.
        if let Some(problem) = self.saved.problem() {
            checks.push(CheckStatus::of_result(TestResult::error(STATE_CHECK, None, problem)));
        }
        checks
    }

    pub fn summary(&self) -> HealthSummary {
        // A check opens its incident before its result shows, so this order never gives a result without its incident.
        let checks = self.checks();
        let incidents = self.incidents.open();
        HealthSummary::new(&self.node, checks, incidents)
    }

    /// Opens an incident for a part of the saved state that is gone, since it may have held a fault.
    fn report_loss(&self, loss: &str) {
        let problem = Problem {
            severity: Severity::Warn,
            lasting: true,
            until_tested: false,
            reason: format!("{loss}, so earlier faults may be forgotten"),
            action: Some(
                "check the disk, test the devices with `accelmon diag --level 2`, and acknowledge this".into(),
            ),
        };
        let outcome = CheckOutcome::Problem(problem);
        let observation =
            Observation { check: STATE_CHECK, device_id: None, began: self.node.clock().now(), outcome, last_event: 0 };
        self.incidents.observe(observation);
    }

    /// Lets go of what was held only for sinks that have now had it.
    pub fn release_delivered(&self) {
        self.events.release_delivered();
        self.incidents.release_delivered();
    }
}
