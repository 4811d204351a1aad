//! A feed whose sampler runs in a worker: [`serve`] there, [`connect`] in the daemon.

mod census;
mod child;
mod mailbox;
mod scout;
mod session;
mod supervisor;

pub use child::serve;
pub use supervisor::connect;

use accelmon_core::Moment;
use accelmon_core::backoff::Backoff;
use accelmon_core::driver::Readings;
use accelmon_core::feed::{Command, Handle, Notice};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::time::Duration;

/// How long the supervisor waits for what.
#[derive(Clone, Debug)]
pub struct Patience {
    /// A worker that is silent for this long is pinged, and after as long again it is replaced.
    pub silence: Duration,
    /// For one scan. The first includes starting the library, which may have to wake every card.
    pub scan: Duration,
    /// For a worker none of whose devices is up.
    pub all_down: Duration,
    /// Before replacing a worker that failed, or that found none of the devices seen earlier.
    pub restart: Backoff,
    /// Before looking again on a node that never had a device.
    pub search: Backoff,
    /// Before asking whether a fresh process can reach a device that the worker cannot.
    pub scout: Backoff,
}

impl Default for Patience {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self {
            silence: seconds(3),
            scan: seconds(60),
            all_down: seconds(10),
            restart: Backoff::new(Duration::from_millis(250), seconds(60)),
            search: Backoff::new(seconds(5), seconds(300)),
            scout: Backoff::new(seconds(5), seconds(120)),
        }
    }
}

/// What the daemon sends, after the driver's settings.
#[derive(Serialize, Deserialize)]
enum Order {
    Command(Command),
    Ping,
}

/// What the worker sends.
#[derive(Serialize, Deserialize)]
enum Update<'a> {
    Notice(Notice),
    Readings(Handle, Moment, Cow<'a, Readings>),
    TickDone,
    /// A scan has begun. The next findings end it.
    Scanning,
    Pong,
}
