//! What a worker with a corrupted heap might reply, through the channel and the sampler into a node.

use crate::channel::Channel;
use accelmon_core::driver::{Card, Driver, OpenDevice, Outage, Readings, Scan, Source};
use accelmon_core::node::NodeSettings;
use accelmon_core::{Absence, FieldId, Moment, Node, Value, catalog};
use accelmon_worker::driver_protocol::{OpenError, OpenedDevice, OpenedSource, ReadResult};
use serde::de::DeserializeOwned;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);

/// A driver that takes the answer to each call from the next message.
#[derive(Clone)]
struct Replayed(Arc<Mutex<Channel>>);

struct ReplayedSource {
    replies: Replayed,
    opened: OpenedSource,
    outage: Option<Outage>,
}

impl Replayed {
    fn next<T: DeserializeOwned>(&self) -> Option<T> {
        self.0.lock().unwrap().receive(Moment::NEVER).ok()
    }
}

impl Driver for Replayed {
    fn scan(&self) -> Scan {
        // Only the daemon's own side of a driver sets the other parts of a scan.
        self.next().map_or_else(Scan::default, |scan: Scan| Scan::new(scan.cards, scan.findings))
    }

    fn open(&self, _: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let reply: Result<Vec<OpenedDevice>, OpenError> = self.next().unwrap_or(Ok(Vec::new()));
        let proxy = |_, opened| Box::new(ReplayedSource { replies: self.clone(), opened, outage: None }) as _;
        Ok(reply?.into_iter().map(|device| device.with_proxies(proxy)).collect())
    }
}

impl Source for ReplayedSource {
    fn fields(&self) -> Vec<FieldId> {
        self.opened.fields.clone()
    }

    fn slow_period(&self) -> Option<Duration> {
        self.opened.slow_period
    }

    fn read(&mut self, _: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        let result = self.replies.next().unwrap_or_else(ReadResult::failed);
        *readings = result.readings;
        self.outage = result.outage;
        result.outcome
    }

    fn outage(&self) -> Option<Outage> {
        self.outage.clone()
    }
}

pub fn worker(bytes: &[u8]) {
    let (mut theirs, ours) = UnixStream::pair().unwrap();
    theirs.write_all(&bytes[..bytes.len().min(1 << 16)]).unwrap();
    drop(theirs);
    let driver = Arc::new(Replayed(Arc::new(Mutex::new(Channel::new(ours.into())))));
    let node = Node::new(NodeSettings::default(), accelmon_core::Clock::system().unwrap());
    node.attach("fuzzed", move || driver.clone());
    node.start(TIMEOUT);
    node.refresh(true, TIMEOUT);
    for device in node.devices().iter() {
        for sample in (0..catalog::HARDWARE_FIELDS as u16).flat_map(|field| device.latest(FieldId(field))) {
            assert!(!matches!(sample.value, Value::Number(number) if !number.is_finite()));
        }
    }
    node.owners();
    node.device_names();
}
