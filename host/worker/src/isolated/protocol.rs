//! The `Driver` and `Source` traits as messages.

use crate::service::{Message, ReplyTo, Service};
use accelmon_core::driver::{Card, Finding, OpenDevice, Outage, Readings, Scan, Source};
use accelmon_core::{Absence, DeviceInfo, FieldId};
use serde::{Deserialize, Serialize};
use std::marker::PhantomData;
use std::time::Duration;

/// The service of a driver that is loaded with these settings.
pub struct DriverService<Settings>(PhantomData<fn(Settings)>);

impl<Settings: Message> Service for DriverService<Settings> {
    type Start = Settings;
    type Hello = ();
    type Refusal = Finding;
    type Request = DriverRequest;
}

/// One worker's number for a source that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceId(pub u64);

/// The daemon's number for a batch of reads.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BatchId(pub u64);

#[derive(Serialize, Deserialize)]
pub enum DriverRequest {
    Ping(ReplyTo<()>),
    Scan(ReplyTo<Scan>),
    Open(Card, ReplyTo<Result<Vec<OpenedDevice>, OpenError>>),
    /// Makes again a source that another worker has opened.
    Restore(SourceOrigin, ReplyTo<Result<SourceId, OpenError>>),
    /// Drops sources that the daemon no longer uses.
    Close(Vec<SourceId>, ReplyTo<()>),
    Read(ReadRequest, ReplyTo<ReadResult>),
    /// Reads in order, and gives a result for each.
    ReadBatch(BatchId, Vec<ReadRequest>, ReplyTo<Vec<ReadResult>>),
    /// Takes the results that a running batch has so far. That batch then ends with the read in progress, and replies
    /// with that one result. The reply is `None` if the batch is not running.
    CutBatch(BatchId, ReplyTo<Option<Vec<ReadResult>>>),
}

#[derive(Serialize, Deserialize)]
pub struct OpenedDevice {
    pub info: DeviceInfo,
    pub sources: Vec<OpenedSource>,
}

#[derive(Serialize, Deserialize)]
pub struct OpenedSource {
    pub id: SourceId,
    pub fields: Vec<FieldId>,
    pub slow_period: Option<Duration>,
    pub joins_every_refresh: bool,
    pub snapshot: Option<Vec<u8>>,
}

/// All that a worker needs in order to make a source again.
#[derive(Clone, Serialize, Deserialize)]
pub struct SourceOrigin {
    pub card: Card,
    /// The position of the source's device in the card, and of the source in that device.
    pub position: (usize, usize),
    pub snapshot: Option<Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
pub enum OpenError {
    Outage(Outage),
    Other(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ReadRequest {
    pub source: SourceId,
    pub wanted: Vec<FieldId>,
}

#[derive(Serialize, Deserialize)]
pub struct ReadResult {
    pub outcome: Result<(), Absence>,
    pub readings: Readings,
    pub outage: Option<Outage>,
    pub snapshot: Option<Vec<u8>>,
}

impl ReadResult {
    pub fn failed() -> Self {
        Self { outcome: Err(Absence::Error), readings: Readings::default(), outage: None, snapshot: None }
    }
}

impl OpenedDevice {
    /// `proxy` makes the daemon's stand-in for each source, given its position in the device.
    pub fn with_proxies(self, mut proxy: impl FnMut(usize, OpenedSource) -> Box<dyn Source>) -> OpenDevice {
        let sources = self.sources.into_iter().enumerate().map(|(position, source)| proxy(position, source));
        OpenDevice { info: self.info, sources: sources.collect() }
    }
}

impl From<anyhow::Error> for OpenError {
    fn from(error: anyhow::Error) -> Self {
        match error.downcast_ref::<Outage>() {
            Some(outage) => Self::Outage(outage.clone()),
            None => Self::Other(format!("{error:#}")),
        }
    }
}

impl From<OpenError> for anyhow::Error {
    fn from(error: OpenError) -> Self {
        match error {
            OpenError::Outage(outage) => outage.into(),
            OpenError::Other(message) => Self::msg(message),
        }
    }
}
