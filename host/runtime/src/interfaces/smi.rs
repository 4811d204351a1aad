//! `accelmon:plugin/smi`.

use super::types;
use crate::bindings::smi::{Absence, Device, Fan, Field, Host, Limit, Link, Process, Sample, Series, Status};
use crate::status::PluginLog;
use accelmon_core::clock::WallClock;
use accelmon_core::device::Peer;
use accelmon_core::gate::Gate;
use accelmon_core::text::clip;
use accelmon_core::watch::Retention;
use accelmon_core::{self as core, DeviceIndex, FieldId, Moment, Node, Value, catalog, store};
use std::sync::Arc;
use std::time::Duration;

/// This is bounded because the device's sampling waits while its history is copied.
const MAX_HISTORY_SAMPLES: usize = 65_536;

pub struct SmiHost<'a> {
    pub node: &'a Node,
    pub gate: &'a Gate,
    pub log: &'a PluginLog,
}

impl SmiHost<'_> {
    fn find_device(&self, index: u32) -> Option<Arc<store::Device>> {
        self.node.device(DeviceIndex(index))
    }

    /// For readings, which the node has too.
    fn find_holder(&self, index: u32) -> Option<Arc<store::Device>> {
        self.node.device_or_own(DeviceIndex(index))
    }

    fn find_field(&self, name: &str) -> Option<FieldId> {
        let field = self.node.fields().find(name);
        if field.is_none() {
            // To the guest, a misspelt name looks like a reading that the device lacks.
            self.log.write(tracing::Level::WARN, &format!("there is no field named {:?}", clip(name, 80)));
        }
        field
    }

    fn read(&self, device: u32, field: &str) -> Result<core::Sample, Absence> {
        let (device, field) = self.find_holder(device).zip(self.find_field(field)).ok_or(Absence::Unsupported)?;
        Ok(device.latest(field)?)
    }
}

impl Host for SmiHost<'_> {
    fn devices(&mut self) -> Vec<Device> {
        self.node.devices().iter().map(|device| types::device(device)).collect()
    }

    fn describe_device(&mut self, device: u32) -> Option<Device> {
        self.find_device(device).map(|device| types::device(&device))
    }

    fn device_status(&mut self, device: u32) -> Option<Status> {
        let device = self.find_device(device)?;
        let data = device.lock();
        Some(Status { state: data.state.to_string(), reason: data.reason.to_string() })
    }

    fn fields(&mut self) -> Vec<Field> {
        self.node.fields().iter().map(|(_, field)| types::field(field)).collect()
    }

    fn latest(&mut self, device: u32, field: String) -> Result<Sample, Absence> {
        let sample = self.read(device, &field)?;
        let value = sample.value.number().ok_or(Absence::Unsupported)?;
        Ok(Sample { time: WallClock::now().unix_seconds(sample.at), value })
    }

    fn latest_text(&mut self, device: u32, field: String) -> Result<String, Absence> {
        match self.read(device, &field)?.value {
            Value::Text(text) => Ok(text.to_string()),
            Value::Number(_) => Err(Absence::Unsupported),
        }
    }

    fn history(&mut self, device: u32, field: String, seconds: f64) -> Series {
        let age = Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX);
        let view = Retention { age, samples: MAX_HISTORY_SAMPLES };
        let clock = WallClock::now();
        let stored = self.find_holder(device).zip(self.find_field(&field)).and_then(|(device, field)| {
            let data = device.lock();
            let samples = data.series(field)?.history(Moment::DAWN, view, self.node.clock().now());
            Some(samples.map(|(at, value)| (clock.unix_seconds(at), value)).unzip())
        });
        let (times, values) = stored.unwrap_or_default();
        Series { times, values }
    }

    fn limits(&mut self, device: u32) -> Vec<Limit> {
        let Some(identity) = self.find_device(device).map(|device| device.identity()) else { return Vec::new() };
        let fields = self.node.fields();
        let limit = |limit: &core::device::Limit| {
            let kind = <&str>::from(limit.kind).into();
            Some(Limit { field: fields.get(limit.field)?.name.clone(), kind, value: limit.value })
        };
        identity.info.limits.iter().filter_map(limit).collect()
    }

    fn fans(&mut self, device: u32) -> Vec<Fan> {
        let Some(device) = self.find_device(device) else { return Vec::new() };
        let data = device.lock();
        let now = self.node.clock().now();
        let read = |field| data.latest(field, now).ok()?.value.number();
        let fans = (0..).zip(catalog::FAN_SPEED.members().zip(catalog::FAN_DUTY.members()));
        fans.filter(|(_, (speed, duty))| data.series(speed.1).or(data.series(duty.1)).is_some())
            .map(|(index, (speed, duty))| Fan { index, rpm: read(speed.1), duty: read(duty.1) })
            .collect()
    }

    fn processes(&mut self, device: u32) -> Result<Vec<Process>, Absence> {
        let device = self.find_device(device).ok_or(Absence::Unsupported)?;
        let processes = self.gate.foreign_processes(&device)?;
        let named = processes.into_iter().map(|process| {
            let names = self.node.process_names(process.pid);
            let memory = process.memory.map(|bytes| bytes as f64);
            Process { pid: process.pid, memory, name: names.name, user: names.user }
        });
        Ok(named.collect())
    }

    fn links(&mut self, device: u32) -> Vec<Link> {
        let Some(identity) = self.find_device(device).map(|device| device.identity()) else { return Vec::new() };
        let links = identity.info.links.iter().map(|link| Link {
            kind: link.kind.clone(),
            peer_device: self.node.peer_device(link).map(|index| index.0),
            peer_numa_node: if let Peer::Cpu(node) = link.peer { Some(node) } else { None },
            weight: link.weight,
            min_bandwidth: link.min_bandwidth,
            max_bandwidth: link.max_bandwidth,
        });
        links.collect()
    }
}

impl From<core::Absence> for Absence {
    fn from(absence: core::Absence) -> Self {
        match absence {
            core::Absence::Unsupported => Self::Unsupported,
            core::Absence::Permission => Self::Permission,
            core::Absence::Suspended => Self::Suspended,
            core::Absence::Stale => Self::Stale,
            core::Absence::Lost => Self::Lost,
            core::Absence::Error => Self::Error,
        }
    }
}
