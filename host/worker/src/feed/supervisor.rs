//! Keeps a feed's worker running for as long as it has devices, and tells the node when it is not.

use super::mailbox::Mailbox;
use super::scout::Scout;
use super::session::{Failure, Session};
use super::{Order, Patience};
use crate::channel::{self, Fault};
use crate::process::abandoned;
use accelmon_core::Moment;
use accelmon_core::driver::Finding;
use accelmon_core::feed::{Command, Control, Notice, Report};
use serde::Serialize;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// After this long without trouble, the delays start from their shortest again.
const SETTLED: Duration = Duration::from_secs(60);

/// Runs `accelmon worker ROLE`, which must [`serve`](super::serve) these settings. Returns at once.
pub fn connect(
    role: &'static str,
    settings: impl Serialize + Send + 'static,
    patience: Patience,
    report: Arc<dyn Report>,
) -> Box<dyn Control> {
    let start = || {
        let mailbox = Arc::new(Mailbox::new()?);
        let report = report.clone();
        let scout = Scout::new(patience.scout.clone());
        let supervisor = Supervisor { role, settings, patience, report, mailbox: mailbox.clone(), scout };
        let thread = thread::Builder::new().name(format!("{role}-feed")).spawn(move || supervisor.run())?;
        std::io::Result::Ok((mailbox, thread))
    };
    let started = start().inspect_err(|error| {
        let message = format!("cannot supervise a {role} worker: {error}");
        let advice = "raise the limits on open files and threads, and restart accelmon";
        report.notice(Notice::Findings(vec![Finding::problem(message, advice)]));
        report.notice(Notice::Discovered);
    });
    Box::new(Remote(started.ok()))
}

struct Remote(Option<(Arc<Mailbox>, JoinHandle<()>)>);

impl Control for Remote {
    fn command(&self, command: Command) {
        if let Some((mailbox, _)) = &self.0 {
            mailbox.post(command);
        }
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let Some((mailbox, supervisor)) = self.0.take() else { return };
        mailbox.close();
        // The supervisor itself may be the last to let go of the node.
        if supervisor.thread().id() != thread::current().id() {
            supervisor.join().ok();
        }
    }
}

struct Supervisor<Settings> {
    role: &'static str,
    settings: Settings,
    patience: Patience,
    report: Arc<dyn Report>,
    mailbox: Arc<Mailbox>,
    scout: Scout,
}

/// Why a worker that did nothing wrong is stopped.
enum Ending {
    Shutdown,
    NoDevices,
    Outdated,
}

impl<Settings: Serialize> Supervisor<Settings> {
    fn run(mut self) {
        loop {
            let mut problems = Vec::new();
            let ending = Session::start(self.role, &self.settings, &self.patience).and_then(|mut session| {
                let ending = self.relay(&mut session);
                self.scout.recall();
                problems.extend(session.census.problems().cloned());
                ending.inspect(|_| _ = session.worker.stop()).map_err(|failure| session.fail(failure))
            });
            let delay = match ending {
                Ok(Ending::Shutdown) => return,
                Ok(Ending::NoDevices) if self.scout.expects_any() => self.patience.restart.next_delay(),
                Ok(Ending::NoDevices) => self.patience.search.next_delay(),
                Ok(Ending::Outdated) => {
                    let reason = format!("the {} worker is restarting to take back a device", self.role);
                    self.report.notice(Notice::Interrupted { reason });
                    Duration::ZERO
                }
                Err(error) => {
                    let reason = format!("{error:#}");
                    let delay = self.patience.restart.next_delay();
                    tracing::warn!("{reason}; trying again in {delay:?}");
                    let advice = "it is restarted by itself; if this lasts, look for driver errors in the kernel log";
                    problems.push(Finding::problem(&reason, advice));
                    self.report.notice(Notice::Findings(problems));
                    self.report.notice(Notice::Interrupted { reason });
                    delay
                }
            };
            if !self.rest(Moment::now() + delay) {
                return;
            }
        }
    }

    fn relay(&mut self, session: &mut Session) -> Result<Ending, Failure> {
        let started = Moment::now();
        loop {
            let next = session.attend(&*self.report)?;
            if session.census.discovered && !session.census.found_any {
                return Ok(Ending::NoDevices);
            }
            // A scout could get stuck too, and use up the allowance that a real restart needs.
            let start_scout = || match abandoned(self.role) {
                0 => Session::start(self.role, &self.settings, &self.patience).ok(),
                _ => None,
            };
            if self.scout.attend(&session.census, start_scout) {
                return Ok(Ending::Outdated);
            }
            if Moment::now() >= started + SETTLED {
                self.patience.restart.reset();
                if self.scout.due == Moment::NEVER {
                    self.scout.reset();
                }
            }

            let mut watched = vec![self.mailbox.bell(), session.readable()];
            watched.extend(self.scout.readable());
            match channel::wait(&mut watched, next.min(self.scout.due)) {
                Ok(()) if !watched[0].revents().is_empty() => match self.mailbox.collect() {
                    Some(commands) => session.order(commands.into_iter().map(Order::Command))?,
                    None => return Ok(Ending::Shutdown),
                },
                Ok(()) | Err(Fault::TimedOut) => {}
                Err(fault) => return Err(fault.into()),
            }
        }
    }

    /// Waits with no worker, until the time is up. Returns false at shutdown.
    fn rest(&self, until: Moment) -> bool {
        loop {
            let timed_out = channel::wait(&mut [self.mailbox.bell()], until).is_err();
            // Plans and refreshes are for handles that ended with the last worker.
            if self.mailbox.collect().is_none() {
                return false;
            }
            if timed_out {
                return true;
            }
        }
    }
}
