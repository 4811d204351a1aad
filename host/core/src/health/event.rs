//! Something that happened to a device at one moment.

use crate::Moment;
use crate::clock::WallClock;
use serde::{Deserialize, Serialize};

/// The kinds of event that the host raises or looks for. Plugins name the rest.
pub mod kind {
    /// NVIDIA's, with its number as the code.
    pub const XID: &str = "xid";
    pub const PAGE_FAULT: &str = "page_fault";
    pub const RESET_BEGIN: &str = "reset_begin";
    pub const RESET_END: &str = "reset_end";
    pub const RAS: &str = "ras";
    pub const AER: &str = "aer";
    pub const THERMAL: &str = "thermal";
    pub const INCIDENT_CHANGED: &str = "incident_changed";
    pub const LINES_LOST: &str = "lines_lost";
    /// What a compute driver tells of programs, in the order of RDC's field ids.
    pub const PROGRAM_NOTICES: [&str; 9] = [
        "migrate_start",
        "migrate_end",
        "page_fault_start",
        "page_fault_end",
        "queue_eviction",
        "queue_restore",
        "unmap",
        "process_start",
        "process_end",
    ];
}

/// Whose fault it is, from the least worrying up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EventClass {
    /// Nobody's: a corrected error, or a step of a recovery.
    Notice,
    /// A program did something wrong.
    Application,
    /// It may be the hardware, the driver or a program.
    Suspect,
    Hardware,
}

/// An event as its source reports it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Occurrence {
    pub kind: String,
    pub code: Option<u32>,
    pub class: EventClass,
    /// Holds no process or user name.
    pub message: String,
    /// What the operator should do about it.
    pub action: Option<String>,
}

impl Occurrence {
    pub fn new(kind: &str, class: EventClass, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), code: None, class, message: message.into(), action: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Rises with each event, across restarts too.
    pub id: u64,
    /// Unix seconds.
    pub time: f64,
    /// The same time on the monotonic clock, which gives its age even if the wall clock has been stepped.
    #[serde(skip)]
    pub at: Moment,
    /// `None` where it could not be tied to a listed device.
    pub device_id: Option<String>,
    /// `kernel`, or the name of a driver or a check.
    pub source: String,
    #[serde(flatten)]
    pub what: Occurrence,
}

/// What events are counted by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventCount {
    pub device_id: Option<String>,
    pub kind: String,
    pub code: Option<u32>,
    pub class: EventClass,
}

/// An event that has no id yet.
pub struct EventDraft {
    pub time: f64,
    pub at: Moment,
    pub device_id: Option<String>,
    pub source: String,
    pub what: Occurrence,
}

impl EventDraft {
    pub fn new(at: Moment, device_id: Option<String>, source: &str, what: Occurrence) -> Self {
        Self { time: WallClock::now().unix_seconds(at), at, device_id, source: source.into(), what }
    }
}

impl Event {
    pub(super) fn counted_as(&self) -> EventCount {
        let Occurrence { kind, code, class, .. } = self.what.clone();
        EventCount { device_id: self.device_id.clone(), kind, code, class }
    }
}
