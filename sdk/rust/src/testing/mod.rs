//! A made-up node for native unit tests. Each test thread has its own, which starts empty.

#[doc(hidden)]
pub mod host;

pub use crate::bindings::host::health::{DeviceOutcome, DeviceVerdict};

use crate::commands::Output;
use crate::delivery::News;
use crate::events::{Event, FaultClass};
use crate::health::BusDevice;
use crate::incidents::Incident;
use crate::kernel_log::Line;
use crate::owners::Owner;
use crate::smi::{Absence, Limit, Link, Process, Sample, Status};
use crate::{Device, Field};
use std::cell::RefCell;
use std::collections::BTreeMap;

#[derive(Default)]
struct Node {
    devices: Vec<FakeDevice>,
    saved: BTreeMap<String, String>,
    events: Vec<Event>,
    acknowledged: BTreeMap<Option<u32>, f64>,
    lasting: bool,
    /// By the id of the event.
    actions: BTreeMap<usize, String>,
    lines: Vec<Line>,
    bus: Vec<BusDevice>,
    boots: u32,
    now: f64,
    incidents: Vec<Incident>,
    owners: Vec<Owner>,
    news: Option<News>,
    device_outcomes: BTreeMap<u32, DeviceOutcome>,
    commands: BTreeMap<String, Output>,
    /// The status and body of each path, by the endpoint's name.
    endpoints: BTreeMap<String, BTreeMap<String, (u16, String)>>,
    files: BTreeMap<String, String>,
}

thread_local! {
    static NODE: RefCell<Node> = RefCell::default();
}

/// Changes a device that is installed, as between two runs.
pub fn change(device: u32, change: impl FnOnce(FakeDevice) -> FakeDevice) {
    NODE.with_borrow_mut(|node| node.devices[device as usize] = change(node.devices[device as usize].clone()));
}

/// Adds an event that happened at `time`.
pub fn raise(device: u32, time: f64, fault: FaultClass, message: &str) {
    NODE.with_borrow_mut(|node| {
        let id = node.events.len() as f64;
        let kind = "test".into();
        let message = message.into();
        node.events.push(Event { id, time, device: Some(device), kind, code: None, fault, message });
    });
}

/// Adds a line of the kernel log about these devices. `change` can set the rest of what the host would tell of it.
pub fn log_line(devices: &[u32], text: &str, change: impl FnOnce(&mut Line)) {
    let mut line = Line {
        id: 0.0,
        time: NODE.with_borrow(|node| node.now),
        source: "kernel".into(),
        text: text.into(),
        pci_address: None,
        devices: devices.into(),
        has_unlisted: false,
        before_installation: false,
    };
    change(&mut line);
    NODE.with_borrow_mut(|node| node.lines.push(line));
}

/// Sets the time by which events age. It starts at 0.
pub fn set_time(now: f64) {
    NODE.with_borrow_mut(|node| node.now = now);
}

pub fn set_bus(devices: Vec<BusDevice>) {
    NODE.with_borrow_mut(|node| node.bus = devices);
}

/// Gives the node a new boot id.
pub fn reboot() {
    NODE.with_borrow_mut(|node| node.boots += 1);
}

/// As [`raise`], for an event of this kind and with this code.
pub fn raise_code(device: u32, time: f64, fault: FaultClass, kind: &str, code: u32) {
    raise(device, time, fault, &format!("{kind} {code:#x}"));
    NODE.with_borrow_mut(|node| {
        if let Some(event) = node.events.last_mut() {
            event.kind = kind.into();
            event.code = Some(code);
        }
    });
}

/// Acknowledges, as the operator would, what was found up to `time`.
pub fn acknowledge(device: Option<u32>, time: f64) {
    NODE.with_borrow_mut(|node| node.acknowledged.insert(device, time));
}

/// Whether a hardware fault has been marked since this was last asked.
pub fn take_lasting() -> bool {
    NODE.with_borrow_mut(|node| std::mem::take(&mut node.lasting))
}

/// The verdicts that have been given to single devices since this was last asked.
pub fn take_device_outcomes() -> BTreeMap<u32, DeviceOutcome> {
    NODE.with_borrow_mut(|node| std::mem::take(&mut node.device_outcomes))
}

/// Opens an incident with the severity `warn` or `fail`, and returns it.
pub fn open_incident(check: &str, device: Option<u32>, severity: &str, reason: &str) -> Incident {
    NODE.with_borrow_mut(|node| {
        let incident = Incident {
            id: node.incidents.len() as f64 + 1.0,
            check: check.into(),
            device,
            severity: severity.into(),
            lasting: false,
            reason: reason.into(),
            action: None,
            opened: node.now,
        };
        node.incidents.push(incident.clone());
        incident
    })
}

/// Gives a device an owner with these facts, such as `("job", "4711")`.
pub fn add_owner(device: u32, facts: &[(&str, &str)]) {
    let facts = facts.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    NODE.with_borrow_mut(|node| node.owners.push(Owner { device, facts }));
}

/// Sets what a sink's next `take_news` gives.
pub fn set_news(news: News) {
    NODE.with_borrow_mut(|node| node.news = Some(news));
}

/// Sets how a command of the sidecar ends, and what it prints.
pub fn set_command(name: &str, exit_code: u8, stdout: &str) {
    let output = Output { exit_code: Some(exit_code), stdout: stdout.into(), stderr: Vec::new(), truncated: false };
    NODE.with_borrow_mut(|node| node.commands.insert(name.into(), output));
}

/// Sets what an endpoint of the sidecar answers at a path. Its other paths answer 404.
pub fn set_response(endpoint: &str, path: &str, status: u16, body: &str) {
    NODE.with_borrow_mut(|node| {
        node.endpoints.entry(endpoint.into()).or_default().insert(path.into(), (status, body.into()))
    });
}

/// Makes a file for [`crate::files`] to read.
pub fn set_file(path: &str, text: &str) {
    NODE.with_borrow_mut(|node| node.files.insert(path.into(), text.into()));
}

/// A device under construction. Fields that it is not given are unsupported.
#[derive(Clone)]
pub struct FakeDevice {
    pub device: Device,
    pub status: Status,
    pub down_for: Option<f64>,
    pub processes: Vec<Process>,
    pub links: Vec<Link>,
    limits: Vec<Limit>,
    numbers: BTreeMap<String, Result<Vec<Sample>, Absence>>,
    texts: BTreeMap<String, String>,
}

impl Default for FakeDevice {
    fn default() -> Self {
        let id = String::new();
        let vendor = "simulated".into();
        let model = "Test GPU".into();
        let attributes = Vec::new();
        Self {
            device: Device {
                index: 0,
                id,
                vendor,
                model,
                pci_address: None,
                parent: None,
                simulated: true,
                attributes,
            },
            status: Status { state: "up".into(), reason: String::new() },
            down_for: None,
            processes: Vec::new(),
            links: Vec::new(),
            limits: Vec::new(),
            numbers: BTreeMap::new(),
            texts: BTreeMap::new(),
        }
    }
}

impl FakeDevice {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn value(self, field: &str, value: f64) -> Self {
        self.history(field, &[value])
    }

    /// Samples one second apart. The last is the latest.
    pub fn history(mut self, field: &str, values: &[f64]) -> Self {
        let samples = values.iter().zip(0..).map(|(&value, second)| Sample { time: f64::from(second), value });
        self.numbers.insert(field.into(), Ok(samples.collect()));
        self
    }

    pub fn text(mut self, field: &str, text: &str) -> Self {
        self.texts.insert(field.into(), text.into());
        self
    }

    pub fn absent(mut self, field: &str, why: Absence) -> Self {
        self.numbers.insert(field.into(), Err(why));
        self
    }

    pub fn limit(mut self, field: &str, kind: &str, value: f64) -> Self {
        self.limits.push(Limit { field: field.into(), kind: kind.into(), value });
        self
    }

    pub fn state(mut self, state: &str) -> Self {
        self.status.state = state.into();
        self
    }

    /// It has been in a state other than up for this many seconds.
    pub fn down(mut self, state: &str, seconds: f64) -> Self {
        self.down_for = Some(seconds);
        self.state(state)
    }

    /// Adds it to the node, and returns its index.
    pub fn install(mut self) -> u32 {
        NODE.with_borrow_mut(|node| {
            let index = node.devices.len() as u32;
            self.device.index = index;
            self.device.id = format!("TEST-{index}");
            node.devices.push(self);
            index
        })
    }

    fn fields(&self) -> impl Iterator<Item = Field> {
        let text = |name: &String| Field { kind: crate::FieldKind::Text, ..Field::gauge(name, "", "") };
        let number = |name: &String| match name.split_once('_') {
            Some((family @ ("temperature" | "voltage" | "clock"), _)) => {
                Field { family: family.into(), ..Field::gauge(name, "", "") }
            }
            _ => Field::gauge(name, "", ""),
        };
        self.numbers.keys().map(number).chain(self.texts.keys().map(text))
    }
}
