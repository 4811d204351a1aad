//! What a driver says about its library, so that it can be run in a worker.

use crate::service::Message;
use accelmon_core::backoff::Backoff;
use accelmon_core::driver::{Driver, Finding};
use std::time::Duration;

/// A driver over a vendor's library. All of its `Driver` and `Source` methods run in a worker.
pub trait IsolatedDriver: Driver + Sized {
    type Settings: Message + Clone + Sync;

    /// The worker runs as `accelmon worker ROLE`.
    const ROLE: &'static str;
    const CALLS: Calls;
    const TIMEOUTS: Timeouts = Timeouts::DEFAULT;

    /// Runs in the daemon before a worker looks for devices. It can complete the settings, or refuse with findings, so
    /// that a node without the library starts no worker.
    fn locate(settings: &Self::Settings) -> Result<Self::Settings, Vec<Finding>> {
        Ok(settings.clone())
    }

    /// Runs in the worker, and loads the library.
    fn load(settings: Self::Settings) -> Result<Self, Finding>;

    /// Words the crash or hang of a worker for `doctor`.
    fn explain_failure(_: &Self::Settings, failure: String) -> Finding {
        Finding::problem(failure, "it is restarted by itself; if this lasts, look for driver errors in the kernel log")
    }
}

/// How the library may be called.
#[derive(Clone, Copy)]
pub enum Calls {
    /// From several threads at once. A device that hangs keeps one thread of the worker, and the others go on.
    Concurrent,
    /// One call at a time. A device that hangs keeps the whole worker, so the others get a new one. A new worker does
    /// not scan, so `open` must work without an earlier `scan`.
    Serial(SerialCalls),
}

#[derive(Clone, Copy)]
pub struct SerialCalls {
    /// The role of short-lived workers, which scan and which try devices that have been set aside. Workers that cannot
    /// be killed are capped by role, so a bad device must not use up the allowance of the shared worker.
    pub fresh_role: &'static str,
    /// The role of a second worker for the slow sources, if those are known to block. Their reads are not retried.
    pub slow_role: Option<&'static str>,
    pub reopen: Reopen,
}

/// Where a card is opened for the second time.
#[derive(Clone, Copy, PartialEq)]
pub enum Reopen {
    InSharedWorker,
    /// The library never takes back a device that it has seen fail. So a fresh worker tries the card, at every scan for
    /// `eagerly_for` and with backoff after that. If it succeeds, the shared worker is replaced.
    InFreshWorker {
        eagerly_for: Duration,
    },
}

/// How long the daemon waits for what.
#[derive(Clone, Debug)]
pub struct Timeouts {
    /// For loading the library, which may have to wake every card, and for a scan with concurrent calls.
    pub start: Duration,
    /// For one serial call, and for opening a card in a recovery probe.
    pub call: Duration,
    /// With concurrent calls, a worker that leaves a call unanswered for a second is pinged. It is replaced unless it
    /// answers within this time.
    pub ping: Duration,
    /// With concurrent calls, a worker is replaced once none of its devices has been up for this long.
    pub all_down: Duration,
    /// Before replacing a worker that failed, or trying again a device that has been set aside.
    pub restart: Backoff,
    /// Before looking again for a library or devices that were not found, and before repeating a serial driver's scan.
    pub search: Backoff,
    /// Before asking whether a fresh process can reach a device that the running worker cannot, with either kind of calls.
    pub probe: Backoff,
}

impl Timeouts {
    pub const DEFAULT: Self = Self {
        start: Duration::from_secs(60),
        call: Duration::from_secs(5),
        ping: Duration::from_secs(5),
        all_down: Duration::from_secs(10),
        restart: Backoff::new(Duration::from_millis(250), Duration::from_secs(60)),
        search: Backoff::new(Duration::from_secs(5), Duration::from_secs(300)),
        probe: Backoff::new(Duration::from_secs(5), Duration::from_secs(120)),
    };
}
