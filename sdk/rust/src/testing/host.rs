//! The host's interfaces, answered from the made-up node.

pub mod smi {
    use crate::smi::{Absence, Fan, Limit, Link, Process, Sample, Series, Status};
    use crate::testing::{FakeDevice, NODE};
    use crate::{Device, Field};

    fn with<T>(device: u32, read: impl FnOnce(&FakeDevice) -> T) -> Option<T> {
        NODE.with_borrow(|node| node.devices.get(device as usize).map(read))
    }

    fn samples(device: u32, field: &str) -> Result<Vec<Sample>, Absence> {
        with(device, |fake| fake.numbers.get(field).cloned()).flatten().unwrap_or(Err(Absence::Unsupported))
    }

    pub fn devices() -> Vec<Device> {
        (0..).map_while(describe_device).collect()
    }

    pub fn describe_device(device: u32) -> Option<Device> {
        with(device, |fake| fake.device.clone())
    }

    pub fn device_status(device: u32) -> Option<Status> {
        with(device, |fake| fake.status.clone())
    }

    pub fn fields() -> Vec<Field> {
        let mut fields: Vec<_> = NODE.with_borrow(|node| node.devices.iter().flat_map(FakeDevice::fields).collect());
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        fields.dedup();
        fields
    }

    pub fn latest(device: u32, field: &str) -> Result<Sample, Absence> {
        samples(device, field)?.pop().ok_or(Absence::Stale)
    }

    pub fn latest_text(device: u32, field: &str) -> Result<String, Absence> {
        with(device, |fake| fake.texts.get(field).cloned()).flatten().ok_or(Absence::Unsupported)
    }

    pub fn history(device: u32, field: &str, seconds: f64) -> Series {
        let samples = samples(device, field).unwrap_or_default();
        let since = samples.last().map_or(0.0, |latest| latest.time - seconds);
        let recent = samples.iter().filter(|sample| sample.time >= since);
        let (times, values) = recent.map(|sample| (sample.time, sample.value)).unzip();
        Series { times, values }
    }

    pub fn limits(device: u32) -> Vec<Limit> {
        with(device, |fake| fake.limits.clone()).unwrap_or_default()
    }

    pub fn fans(device: u32) -> Vec<Fan> {
        let read = |family, index| crate::smi::value(device, &format!("{family}_{index}")).ok();
        let fans = (0..).map(|index| Fan { index, rpm: read("fan_speed", index), duty: read("fan_duty", index) });
        fans.take_while(|fan| fan.rpm.or(fan.duty).is_some()).collect()
    }

    pub fn processes(device: u32) -> Result<Vec<Process>, Absence> {
        with(device, |fake| fake.processes.clone()).ok_or(Absence::Unsupported)
    }

    pub fn links(device: u32) -> Vec<Link> {
        with(device, |fake| fake.links.clone()).unwrap_or_default()
    }
}

pub mod log {
    pub fn write(level: crate::log::Level, message: &str) {
        eprintln!("{level:?}: {message}");
    }
}

pub mod state {
    use crate::testing::NODE;

    pub fn get(key: &str) -> Result<Option<String>, String> {
        Ok(NODE.with_borrow(|node| node.saved.get(key).cloned()))
    }

    pub fn set(key: &str, value: &str) -> Result<(), String> {
        NODE.with_borrow_mut(|node| node.saved.insert(key.into(), value.into()));
        Ok(())
    }

    pub fn remove(key: &str) -> Result<(), String> {
        NODE.with_borrow_mut(|node| node.saved.remove(key));
        Ok(())
    }
}

pub mod daemon {
    pub fn metrics() -> Vec<crate::daemon::Metric> {
        Vec::new()
    }

    pub fn hostname() -> String {
        "test-node".into()
    }

    pub fn boot_id() -> String {
        crate::testing::NODE.with_borrow(|node| node.boots.to_string())
    }

    pub fn read_clocks() -> crate::daemon::ClockReadings {
        crate::daemon::ClockReadings { unix: 0.0, monotonic: 0.0, since_boot: 0.0 }
    }
}

pub mod delivery {
    pub fn push_only() {}

    pub fn no_samples() {}

    pub fn node_samples() {}

    pub fn main_path(_path: &str) {}

    pub fn take_news() -> crate::delivery::News {
        let none = crate::delivery::News { events: Vec::new(), incidents: Vec::new(), jobs: Vec::new() };
        crate::testing::NODE.with_borrow_mut(|node| node.news.take()).unwrap_or(none)
    }

    pub fn send_also(_path: &str, _bytes: &[u8]) -> Result<(), String> {
        Ok(())
    }
}

pub mod progress {
    pub fn report(fraction: f64, message: &str) {
        eprintln!("{:.0}%: {message}", fraction * 100.0);
    }
}

pub mod events {
    use crate::events::{Event, EventCount};
    use crate::testing::NODE;

    pub fn since(device: Option<u32>, time: f64) -> Vec<Event> {
        let wanted = |event: &&Event| event.time > time && (device.is_none() || device == event.device);
        NODE.with_borrow(|node| node.events.iter().filter(wanted).cloned().collect())
    }

    pub fn counts() -> Vec<EventCount> {
        let mut counts: Vec<EventCount> = Vec::new();
        for Event { device, kind, code, fault, .. } in since(None, f64::MIN) {
            match counts.iter_mut().find(|known| (known.device, known.fault) == (device, fault)) {
                Some(known) => known.count += 1.0,
                None => counts.push(EventCount { device, kind, code, fault, count: 1.0 }),
            }
        }
        counts
    }

    pub fn kernel_log() -> Result<(), crate::smi::Absence> {
        Ok(())
    }
}

pub mod incidents {
    use crate::incidents::{CheckMeasurement, Incident, Statuses};

    pub fn current() -> Vec<Incident> {
        crate::testing::NODE.with_borrow(|node| node.incidents.clone())
    }

    pub fn health() -> Statuses {
        let status = |incident: &Incident| if incident.severity == "fail" { 2 } else { 1 };
        let open = current();
        let of_device = |device: crate::Device| {
            open.iter().filter(|incident| incident.device == Some(device.index)).map(status).max().unwrap_or(0)
        };
        let devices = super::smi::devices().into_iter().map(of_device).collect();
        Statuses { node: open.iter().map(status).max().unwrap_or(0), devices }
    }

    pub fn measurements() -> Vec<CheckMeasurement> {
        Vec::new()
    }
}

pub mod owners {
    pub fn current() -> Vec<crate::owners::Owner> {
        crate::testing::NODE.with_borrow(|node| node.owners.clone())
    }
}

pub mod node_fields {
    pub fn declare(_field: &crate::Field) {}

    pub fn set(_values: &[f64]) {}
}

pub mod commands {
    use crate::commands::Output;
    use crate::testing::NODE;

    pub fn names() -> Vec<String> {
        NODE.with_borrow(|node| node.commands.keys().cloned().collect())
    }

    pub fn run(name: &str, _input: &[u8]) -> Result<Output, String> {
        let output = NODE.with_borrow(|node| node.commands.get(name).cloned());
        output.ok_or_else(|| format!("there is no command named {name:?}"))
    }
}

pub mod endpoints {
    use crate::endpoints::{Request, Response};
    use crate::testing::NODE;

    pub fn names() -> Vec<String> {
        NODE.with_borrow(|node| node.endpoints.keys().cloned().collect())
    }

    pub fn send(name: &str, request: &Request) -> Result<Response, String> {
        let pages = NODE.with_borrow(|node| node.endpoints.get(name).cloned());
        let mut pages = pages.ok_or_else(|| format!("there is no endpoint named {name:?}"))?;
        let (status, body) = pages.remove(&request.path).unwrap_or((404, String::new()));
        Ok(Response { status, content_type: "application/json".into(), body: body.into() })
    }
}

pub mod files {
    use crate::testing::NODE;
    use std::collections::BTreeSet;

    pub fn read(path: &str) -> Result<Vec<u8>, String> {
        let text = NODE.with_borrow(|node| node.files.get(path).cloned());
        text.map(String::into_bytes).ok_or_else(|| format!("there is no file {path}"))
    }

    pub fn entries(path: &str) -> Result<Vec<String>, String> {
        let folder = format!("{}/", path.trim_end_matches('/'));
        let name_in_folder = |file: &String| Some(file.strip_prefix(&folder)?.split('/').next()?.to_owned());
        let names: BTreeSet<_> = NODE.with_borrow(|node| node.files.keys().filter_map(name_in_folder).collect());
        if names.is_empty() { Err(format!("there is no folder {path}")) } else { Ok(names.into_iter().collect()) }
    }
}

pub mod kernel_log {
    use crate::events::Event;
    use crate::kernel_log::{Line, NewEvent};
    use crate::testing::NODE;

    pub fn read() -> Result<Vec<Line>, String> {
        Ok(NODE.with_borrow(|node| node.lines.clone()))
    }

    /// The event shows at once, without a commit.
    pub fn report(event: &NewEvent) -> Result<(), String> {
        let NewEvent { device, kind, code, fault, message, action, .. } = event.clone();
        NODE.with_borrow_mut(|node| {
            let id = node.events.len();
            node.events.push(Event { id: id as f64, time: node.now, device, kind, code, fault, message });
            node.actions.extend(action.map(|action| (id, action)));
        });
        Ok(())
    }

    pub fn commit() {
        NODE.with_borrow_mut(|node| node.lines.clear());
    }
}

pub mod health {
    use crate::bindings::host::health::DeviceOutcome;
    use crate::health::{BusDevice, UnacknowledgedEvent};
    use crate::testing::NODE;

    pub fn judge_device(device: u32, outcome: &DeviceOutcome) -> Result<(), String> {
        super::smi::describe_device(device).ok_or_else(|| format!("there is no device {device}"))?;
        use crate::testing::DeviceVerdict::{Error, Fail, Pass, Skip, Warn};
        let gravity = |outcome: &DeviceOutcome| {
            ([Skip, Pass, Error, Warn, Fail].iter().position(|verdict| *verdict == outcome.verdict), outcome.lasting)
        };
        NODE.with_borrow_mut(|node| {
            if node.device_outcomes.get(&device).is_none_or(|earlier| gravity(outcome) > gravity(earlier)) {
                node.device_outcomes.insert(device, outcome.clone());
            }
        });
        Ok(())
    }

    pub fn allow_either_scope() {}

    pub fn refresh_readings() -> Result<(), String> {
        Ok(())
    }

    pub fn schedule(_seconds: f64) {}

    pub fn check_node_too() {}

    pub fn watch_devices() {}

    pub fn run_again(_seconds: f64) {}

    pub fn mark_until_tested() {
        mark_lasting();
    }

    pub fn unacknowledged_events(device: Option<u32>) -> Vec<UnacknowledgedEvent> {
        let events = super::events::since(device, acknowledged(device).unwrap_or(f64::MIN));
        let own = events.into_iter().filter(|event| event.device == device);
        NODE.with_borrow(|node| {
            let action = |id: f64| node.actions.get(&(id as usize)).cloned();
            own.map(|event| UnacknowledgedEvent { action: action(event.id), age: node.now - event.time, event })
                .collect()
        })
    }

    pub fn down_for(device: u32) -> Option<f64> {
        NODE.with_borrow(|node| node.devices.get(device as usize)?.down_for)
    }

    pub fn bus() -> Result<Vec<BusDevice>, String> {
        Ok(NODE.with_borrow(|node| node.bus.clone()))
    }

    pub fn unreached() -> Vec<String> {
        Vec::new()
    }

    pub fn mark_lasting() {
        NODE.with_borrow_mut(|node| node.lasting = true);
    }

    pub fn acknowledged(device: Option<u32>) -> Option<f64> {
        NODE.with_borrow(|node| node.acknowledged.get(&device).copied())
    }
}

pub mod config {
    pub fn for_this_run() -> Option<String> {
        None
    }
}
