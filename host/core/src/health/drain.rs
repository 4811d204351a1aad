//! Decides whether an incident takes the node out of service. Every scheduler's integration asks here.

use super::{Coverage, Incident, Severity};
use crate::state::STATE_CHECK;
use std::collections::BTreeSet;

/// The checks whose word is enough to drain a node: the built-in checks, and those that the site names.
#[derive(Clone, Debug, Default)]
pub struct DrainRule {
    trusted: BTreeSet<String>,
}

impl DrainRule {
    pub fn trust(&mut self, check: &str) {
        self.trusted.insert(check.into());
    }

    pub fn trusts(&self, check: &str) -> bool {
        self.trusted.contains(check)
    }

    pub fn drains(&self, incident: &Incident) -> bool {
        incident.is_open_failure() && self.trusts(&incident.check)
    }

    /// A check that could not tell, and that might otherwise drain the node. While there is one, no drain may end.
    pub fn unchecked_draining_check<'a>(&self, coverage: &'a Coverage) -> Option<&'a str> {
        coverage.unchecked.iter().map(String::as_str).find(|name| *name == STATE_CHECK || self.trusts(name))
    }
}

impl Incident {
    pub fn is_open_failure(&self) -> bool {
        self.closed.is_none() && self.problem.severity == Severity::Fail
    }
}
