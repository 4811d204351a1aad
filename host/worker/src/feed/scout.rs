//! Finds out whether a fresh process can reach a device that the running worker cannot.
//!
//! A library may never forgive a device that it has seen fail. Restarting the worker on the off chance would leave
//! gaps in the healthy devices' data, so a second, short-lived worker looks first.

use super::census::{Census, Place};
use super::session::Session;
use accelmon_core::Moment;
use accelmon_core::backoff::Backoff;
use accelmon_core::driver::Readings;
use accelmon_core::feed::{Handle, Notice, Report};
use rustix::event::PollFd;
use std::collections::BTreeSet;

pub struct Scout {
    /// Every device that any worker has announced.
    expected: BTreeSet<Place>,
    backoff: Backoff,
    session: Option<Session>,
    /// When to send the next scout, or to attend to the one that is out.
    pub due: Moment,
}

impl Scout {
    pub fn new(backoff: Backoff) -> Self {
        Self { expected: BTreeSet::new(), backoff, session: None, due: Moment::NEVER }
    }

    pub fn readable(&self) -> Option<PollFd<'_>> {
        self.session.as_ref().map(Session::readable)
    }

    pub fn expects_any(&self) -> bool {
        !self.expected.is_empty()
    }

    pub fn recall(&mut self) {
        self.session = None;
        self.due = Moment::NEVER;
    }

    /// The fault that the delay grew for is over.
    pub fn reset(&mut self) {
        self.backoff.reset();
    }

    /// Returns whether a fresh worker would reach a device that `current` does not.
    pub fn attend(&mut self, current: &Census, start: impl FnOnce() -> Option<Session>) -> bool {
        self.expected.extend(current.places());
        let up = current.up();
        let now = Moment::now();
        if !current.discovered || (up == self.expected && current.problems().next().is_none()) {
            self.recall();
            return false;
        }
        if self.session.is_none() && now >= self.due {
            self.session = start();
            self.due = Moment::NEVER;
        }
        let mut reaches_more = false;
        if let Some(session) = &mut self.session {
            match session.attend(&Unheard) {
                Ok(next) if !session.census.discovered => self.due = next,
                outcome => {
                    reaches_more = outcome.is_ok() && !session.census.up().is_subset(&up);
                    self.recall();
                }
            }
        }
        if self.due == Moment::NEVER {
            self.due = now + self.backoff.next_delay();
        }
        reaches_more
    }
}

struct Unheard;

impl Report for Unheard {
    fn notice(&self, _: Notice) {}

    fn readings(&self, _: Handle, _: Moment, _: &Readings) {}
}
