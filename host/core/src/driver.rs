//! The traits that a source of hardware readings implements.
//!
//! Every method may block or hang: the sampler gives each a thread that it can leave behind.

use crate::health::Occurrence;
use crate::reading::Process;
use crate::{Absence, DeviceInfo, FieldId, Moment, Value};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

/// A device whose read takes longer is unresponsive.
pub const READ_TIMEOUT: Duration = Duration::from_secs(2);
/// A card that takes longer to open is listed as unresponsive meanwhile.
pub const OPEN_TIMEOUT: Duration = Duration::from_secs(3);

pub trait Driver: Send + Sync + 'static {
    /// Lists the cards that are present. It runs every few seconds, so it is cheap and reads no sensor.
    fn scan(&self) -> Scan;

    /// Opens a card that `scan` listed: its physical devices first, then their partitions.
    ///
    /// It runs again when the card's revision changes, and at each scan while the card is lost or fails to open.
    /// For a card that does not answer it fails with an [`Outage`], so that the card keeps the fields that it had.
    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>>;

    /// Makes a source from its [`Source::snapshot`], in another process than the one that opened it.
    fn restore(&self, _snapshot: &[u8]) -> anyhow::Result<Box<dyn Source>> {
        anyhow::bail!("this driver restores no sources")
    }

    /// Whether the driver itself is known to be alive. While it is not, a read that does not return is no fault of its
    /// device. It must not block.
    fn is_responsive(&self) -> bool {
        true
    }

    /// The sampler has stopped, so whatever keeps trying must give up.
    fn close(&self) {}
}

/// Turns a driver's panic into `None`, so that it costs one call and not a thread that other devices share.
pub fn catch_panic<T>(call: impl FnOnce() -> T) -> Option<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(call)).ok()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Scan {
    pub cards: Vec<Card>,
    /// What `doctor` shows for this driver. With no cards, it says why.
    pub findings: Vec<Finding>,
    /// Why the driver has lost all that it had open since the last scan, as when its worker has crashed. That says
    /// nothing of the hardware, so its devices are unreachable, and not lost, until a later scan lists them again.
    pub interruption: Option<String>,
    /// The driver has just loaded its library afresh, so this is a first scan again.
    pub is_fresh_start: bool,
    /// Asks for the next scan to come no later than this.
    pub next_scan: Option<Moment>,
}

impl Scan {
    pub fn new(cards: Vec<Card>, findings: Vec<Finding>) -> Self {
        Self { cards, findings, ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// Unique within the driver, and the same at every scan.
    pub key: String,
    /// Changes when the card must be opened again, as after repartitioning.
    pub revision: u64,
    /// Enough identity to list the card if opening it fails or hangs.
    pub outline: DeviceInfo,
}

pub struct OpenDevice {
    pub info: DeviceInfo,
    /// A field that no source has is unsupported. No two sources have the same field.
    pub sources: Vec<Box<dyn Source>>,
}

/// Fields of one device that are read together.
pub trait Source: Send {
    fn fields(&self) -> Vec<FieldId>;

    /// `Some` for a source that is slow or costly: it gets a thread of its own, and is read no more often than this.
    /// Only the other sources decide their device's state.
    fn slow_period(&self) -> Option<Duration> {
        None
    }

    /// Whether a slow source is read at a refresh of the fast ones too. That suits one that is costly but quick.
    fn joins_every_refresh(&self) -> bool {
        false
    }

    /// Says that the next `read` will want these fields. It must not block.
    ///
    /// A thread that reads several cards calls this on every source that is due before it reads the first, so that a
    /// driver can fetch them all at once.
    fn prefetch(&mut self, _wanted: &[FieldId]) {}

    /// Reads `wanted`, which is sorted and a subset of `fields`. It may add other fields that came for free.
    ///
    /// An error stands for every wanted field. `Lost` and `Suspended` also become the device's state.
    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence>;

    /// Why the device does not answer, as of the last read. The sampler asks after every read.
    fn outage(&self) -> Option<Outage> {
        None
    }

    /// What [`Driver::restore`] needs to carry on with this source in a new worker. Without a snapshot, the new worker
    /// opens the whole card again, and the source forgets what it knew.
    fn snapshot(&self) -> Option<Vec<u8>> {
        None
    }
}

/// A device that its driver still lists does not answer. It is unreachable at once, and lost if that lasts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outage {
    /// Nothing suggests that it will come back, so it is lost after a few seconds.
    Silent { reason: Cow<'static, str> },
    /// The errors are those of a reset, which would have ended after `limit`.
    Resetting { reason: Cow<'static, str>, limit: Duration },
    /// The driver has stopped. The sampler scans at once, and [`Scan::interruption`] decides the device's state.
    DriverStopped,
}

impl Outage {
    pub const fn silent(reason: &'static str) -> Self {
        Self::Silent { reason: Cow::Borrowed(reason) }
    }

    pub const fn resetting(reason: &'static str, limit: Duration) -> Self {
        Self::Resetting { reason: Cow::Borrowed(reason), limit }
    }

    pub fn reason(&self) -> &str {
        match self {
            Self::Silent { reason } | Self::Resetting { reason, .. } => reason,
            Self::DriverStopped => "the driver has stopped",
        }
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.reason())
    }
}

impl std::error::Error for Outage {}

/// What one read of a source gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Readings {
    pub values: Vec<(FieldId, Result<Value, Absence>)>,
    pub processes: Option<Vec<Process>>,
    /// What has happened since the last read. These are kept even if the read fails.
    pub events: Vec<Occurrence>,
    /// Fault codes that the vendor's library has reported, as lines of text for a plugin to class. These are kept too.
    pub lines: Vec<String>,
    /// When the hardware was read, for a source that was prefetched and so did not read it during the call.
    pub read_during: Option<Range<Moment>>,
}

impl Readings {
    #[inline]
    pub fn number(&mut self, field: FieldId, reading: Result<f64, Absence>) {
        self.values.push((field, reading.map(Value::Number)));
    }

    pub fn text(&mut self, field: FieldId, reading: Result<&str, Absence>) {
        self.values.push((field, reading.map(|text| Value::Text(text.into()))));
    }

    /// Sets the list of processes, and the field that counts them.
    pub fn processes(&mut self, reading: Result<Vec<Process>, Absence>) {
        self.number(crate::catalog::PROCESSES, reading.as_ref().map(|list| list.len() as f64).map_err(|&why| why));
        self.processes = reading.ok();
    }

    /// Whether any of these fields has been given a value.
    pub fn has_value(&self, fields: &[FieldId]) -> bool {
        self.values.iter().any(|(field, reading)| reading.is_ok() && fields.contains(field))
    }

    pub fn clear(&mut self) {
        self.values.clear();
        self.processes = None;
        self.events.clear();
        self.lines.clear();
        self.read_during = None;
    }
}

/// One line of `doctor`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub level: FindingLevel,
    pub message: String,
    /// What to do about it.
    pub advice: Option<String>,
    /// The vendor's library counts a device that it cannot reach, so the node has fewer devices than it should.
    #[serde(default)]
    pub missing_device: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FindingLevel {
    Ok,
    /// Not on this node, which is normal for another vendor's driver.
    Absent,
    Problem,
}

impl Finding {
    pub fn ok(message: impl Into<String>) -> Self {
        Self { level: FindingLevel::Ok, message: message.into(), advice: None, missing_device: false }
    }

    pub fn absent(message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            level: FindingLevel::Absent,
            message: message.into(),
            advice: Some(advice.into()),
            missing_device: false,
        }
    }

    pub fn problem(message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            level: FindingLevel::Problem,
            message: message.into(),
            advice: Some(advice.into()),
            missing_device: false,
        }
    }

    /// The problem of a device that is counted but cannot be reached. A lack of permission is not one.
    pub fn missing_device(message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { missing_device: true, ..Self::problem(message, advice) }
    }
}
