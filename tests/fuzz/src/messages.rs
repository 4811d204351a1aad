//! What a worker with a corrupted heap might send, through the channel and into a node.

use crate::channel;
use accelmon_core::driver::Readings;
use accelmon_core::feed::{Command, Control, Handle, Notice, Report};
use accelmon_core::node::NodeSettings;
use accelmon_core::{FieldId, Moment, Node, Value, catalog};
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, mpsc};
use std::time::Duration;

#[derive(serde::Deserialize)]
enum Update {
    Notice(Notice),
    Readings(Handle, Moment, Readings),
}

struct Deaf;

impl Control for Deaf {
    fn command(&self, _: Command) {}
}

pub fn worker(bytes: &[u8]) {
    let (mut theirs, ours) = UnixStream::pair().unwrap();
    let (ends, end) = mpsc::channel::<Arc<dyn Report>>();
    theirs.write_all(&bytes[..bytes.len().min(1 << 16)]).unwrap();
    drop(theirs);
    let node = Node::new(NodeSettings::default(), accelmon_core::Clock::system().unwrap());
    let (_, mut receiver) = channel::split(ours.into());
    node.attach("fuzzed", move |end| ends.send(end).map(|()| Box::new(Deaf)).unwrap());
    node.start(Duration::ZERO);
    let end = end.recv().unwrap();
    while let Ok(update) = receiver.receive(Moment::NEVER) {
        match update {
            Update::Notice(notice) => end.notice(notice),
            Update::Readings(device, at, readings) => end.readings(device, at, &readings),
        }
    }
    for device in node.devices().iter() {
        for sample in (0..catalog::HARDWARE_FIELDS as u16).flat_map(|field| device.latest(FieldId(field))) {
            assert!(!matches!(sample.value, Value::Number(number) if !number.is_finite()));
        }
    }
    node.owners();
    node.device_names();
}
