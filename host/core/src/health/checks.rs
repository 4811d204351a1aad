//! The health checks that are installed, and what each found when it last ran.

use super::TestResult;
use parking_lot::Mutex;
use std::sync::Arc;

/// A health check, or a plugin that is not loaded and may be one.
pub struct InstalledCheck {
    pub name: String,
    /// `None` if no version of it runs.
    pub last_results: Option<Arc<LastResults>>,
    /// Why the version that the site installed is not the one that runs.
    pub load_problem: Option<String>,
}

/// Where a running check leaves the results of each round.
#[derive(Default)]
pub struct LastResults(Mutex<Option<Arc<[TestResult]>>>);

impl LastResults {
    pub fn set(&self, results: Vec<TestResult>) {
        *self.0.lock() = Some(results.into());
    }

    fn get(&self) -> Option<Arc<[TestResult]>> {
        self.0.lock().clone()
    }
}

/// One health check at one moment.
pub struct CheckStatus {
    pub name: String,
    /// An error that stands in for the results that the site's version has not given.
    missing: Option<TestResult>,
    last: Arc<[TestResult]>,
}

impl InstalledCheck {
    pub(super) fn status(&self) -> CheckStatus {
        let last = self.last_results.as_ref().and_then(|results| results.get());
        let why_missing = match (&self.load_problem, &last) {
            (Some(problem), _) => Some(problem.clone()),
            (None, None) => Some("it has not run yet".into()),
            (None, Some(_)) => None,
        };
        CheckStatus {
            name: self.name.clone(),
            missing: why_missing.map(|why| TestResult::error(&self.name, None, why)),
            last: last.unwrap_or_default(),
        }
    }
}

impl CheckStatus {
    /// For a check that the host makes itself.
    pub(super) fn of_result(result: TestResult) -> Self {
        Self { name: result.test.clone(), missing: None, last: [result].into() }
    }

    pub fn results(&self) -> impl Iterator<Item = &TestResult> {
        self.missing.iter().chain(self.last.iter())
    }

    /// Whether the version that the site installed has run.
    pub(super) fn has_run(&self) -> bool {
        self.missing.is_none()
    }
}
