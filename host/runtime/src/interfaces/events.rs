//! `accelmon:plugin/events`.

use crate::bindings::events::{Absence, Event, EventCount, FaultClass, Host};
use accelmon_core::DeviceIndex;
use accelmon_core::Node;
use accelmon_core::device_ids::DeviceIndexes;
use accelmon_core::health::{self, EventClass, Journal};

pub struct EventsHost<'a> {
    pub node: &'a Node,
    pub journal: &'a Journal,
}

impl Host for EventsHost<'_> {
    fn since(&mut self, device: Option<u32>, time: f64) -> Vec<Event> {
        let wanted_id = match device.map(|index| self.node.device(DeviceIndex(index))) {
            None => None,
            Some(Some(device)) => Some(device.identity().id.clone()),
            Some(None) => return Vec::new(),
        };
        let found =
            self.journal.find(|event| event.time > time && (wanted_id.is_none() || wanted_id == event.device_id));
        let indexes = DeviceIndexes::new(self.node);
        found.iter().map(|event| describe(event, &indexes)).collect()
    }

    fn counts(&mut self) -> Vec<EventCount> {
        let indexes = DeviceIndexes::new(self.node);
        let counts = self.journal.counts().into_iter().filter_map(|(key, count)| {
            let device = indexes.of(&key.device_id).map(|index| index.0);
            // The counts of a card that is no longer listed are left out, or they would read as the node's.
            (device.is_some() == key.device_id.is_some()).then(|| EventCount {
                device,
                kind: key.kind,
                code: key.code,
                fault: key.class.into(),
                count: count as f64,
            })
        });
        counts.collect()
    }

    fn kernel_log(&mut self) -> Result<(), Absence> {
        Ok(self.journal.kernel_log()?)
    }
}

pub fn describe(event: &health::Event, indexes: &DeviceIndexes) -> Event {
    let health::Occurrence { kind, code, class, message, .. } = event.what.clone();
    Event {
        id: event.id as f64,
        time: event.time,
        device: indexes.of(&event.device_id).map(|index| index.0),
        kind,
        code,
        fault: class.into(),
        message,
    }
}

impl From<EventClass> for FaultClass {
    fn from(class: EventClass) -> Self {
        match class {
            EventClass::Notice => Self::Notice,
            EventClass::Application => Self::Application,
            EventClass::Suspect => Self::Suspect,
            EventClass::Hardware => Self::Hardware,
        }
    }
}

impl From<FaultClass> for EventClass {
    fn from(class: FaultClass) -> Self {
        match class {
            FaultClass::Notice => Self::Notice,
            FaultClass::Application => Self::Application,
            FaultClass::Suspect => Self::Suspect,
            FaultClass::Hardware => Self::Hardware,
        }
    }
}
