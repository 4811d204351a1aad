//! The node's end of each driver's feed: binds handles to devices, and passes commands back.

use super::{Node, RELEASED, Wiring, roster};
use crate::driver::{Finding, Readings};
use crate::feed::{Announcement, Command, Control, Handle, Notice, Report};
use crate::health::{Entry, Line, Place, Submission};
use crate::store::Device;
use crate::{DeviceIndex, DeviceState, FieldId, Moment};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

const NOT_FOUND_AGAIN: &str = "its driver has found no device since the release";
const UNLISTED: &str = "the driver no longer lists it";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DriverStatus {
    pub name: String,
    pub findings: Vec<Finding>,
}

#[derive(Default)]
pub(super) struct Feeds {
    feeds: Vec<Feed>,
    bindings: HashMap<DeviceIndex, Binding>,
    /// Notices are held back until indexes have been given out in PCI order.
    held: Vec<(usize, Notice)>,
    started: bool,
    released: bool,
    /// The feeds that have yet to answer each refresh.
    refreshes: HashMap<u64, Vec<usize>>,
    next_token: u64,
}

type Connect = dyn Fn(Arc<dyn Report>) -> Box<dyn Control> + Send + Sync;
type Cut = (Option<Box<dyn Control>>, Weak<dyn Report>);

struct Feed {
    name: &'static str,
    end: Arc<FeedEnd>,
    /// `None` once the node has stopped.
    connect: Option<Arc<Connect>>,
    control: Option<Box<dyn Control>>,
    findings: Vec<Finding>,
    discovered: bool,
}

struct Binding {
    feed: usize,
    handle: Handle,
    plan: Vec<(FieldId, Duration)>,
}

struct FeedEnd {
    node: Weak<Node>,
    feed: usize,
    devices: RwLock<BTreeMap<Handle, Arc<Device>>>,
}

impl FeedEnd {
    fn new(node: &Arc<Node>, feed: usize) -> Arc<Self> {
        Arc::new(Self { node: Arc::downgrade(node), feed, devices: RwLock::default() })
    }
}

impl Report for FeedEnd {
    fn notice(&self, notice: Notice) {
        let Some(node) = self.node.upgrade() else { return };
        if let Notice::MissedTicks(count) = notice {
            node.missed_ticks.fetch_add(count, SeqCst);
            return;
        }
        let mut wiring = node.wiring.lock();
        // A sampler from before a release may still be winding down.
        if std::ptr::eq(self, &*wiring.feeds.feeds[self.feed].end) {
            node.hear(&mut wiring, self.feed, notice);
        }
    }

    fn readings(&self, device: Handle, at: Moment, readings: &Readings) {
        if let Some(device) = self.devices.read().get(&device) {
            device.lock().record(at, readings);
            if !readings.events.is_empty() || !readings.lines.is_empty() {
                self.node.upgrade().inspect(|node| node.submit_reports(device, readings));
            }
        }
    }
}

impl Feeds {
    pub fn send_plan(&mut self, device: DeviceIndex, periods: Vec<(FieldId, Duration)>) {
        if let Some(binding) = self.bindings.get_mut(&device).filter(|binding| binding.plan != periods) {
            binding.plan.clone_from(&periods);
            self.feeds[binding.feed].command(Command::Plan { device: binding.handle, periods });
        }
    }
}

impl Feed {
    fn command(&self, command: Command) {
        if let Some(control) = &self.control {
            control.command(command);
        }
    }
}

impl Node {
    /// Adds a driver, before [`Node::start`]. `connect` starts its sampler, here or in a worker, and again after a release.
    pub fn attach(
        self: &Arc<Self>,
        name: &'static str,
        connect: impl Fn(Arc<dyn Report>) -> Box<dyn Control> + Send + Sync + 'static,
    ) {
        let position = {
            let feeds = &mut self.wiring.lock().feeds.feeds;
            let end = FeedEnd::new(self, feeds.len());
            let connect = Some(Arc::new(connect) as _);
            feeds.push(Feed { name, end, connect, control: None, findings: Vec::new(), discovered: false });
            feeds.len() - 1
        };
        self.connect(position);
    }

    fn connect(&self, position: usize) {
        let (connect, end) = {
            let feed = &self.wiring.lock().feeds.feeds[position];
            (feed.connect.clone(), feed.end.clone())
        };
        let control = connect.map(|connect| connect(end));
        let feeds = &mut self.wiring.lock().feeds;
        feeds.feeds[position].control = control;
        // It may have announced devices before its control was in place.
        for binding in feeds.bindings.values().filter(|binding| binding.feed == position) {
            feeds.feeds[position].command(Command::Plan { device: binding.handle, periods: binding.plan.clone() });
        }
    }

    /// Waits for the drivers to find their devices, numbers those, and starts sampling. Late ones are added after.
    pub fn start(&self, patience: Duration) {
        let mut wiring = self.wiring.lock();
        let searching = |wiring: &mut Wiring| !wiring.feeds.feeds.iter().all(|feed| feed.discovered);
        self.answered.wait_while_for(&mut wiring, searching, patience);
        wiring.feeds.started = true;
        let held = std::mem::take(&mut wiring.feeds.held);
        let mut found = Vec::new();
        for (feed, notice) in &held {
            if let Notice::Opened(devices) = notice {
                found.extend(devices.iter().map(|device| (wiring.feeds.feeds[*feed].name, &device.info)));
            }
        }
        found.sort_by_key(|(_, info)| roster::start_order(info));
        found.into_iter().for_each(|(driver, info)| drop(self.admit(driver, info)));
        held.into_iter().for_each(|(feed, notice)| self.hear(&mut wiring, feed, notice));
    }

    /// Stops every sampler and worker.
    pub fn stop(&self) {
        let stop = |feed: &mut Feed| (feed.connect.take(), feed.control.take());
        let controls: Vec<_> = self.wiring.lock().feeds.feeds.iter_mut().map(stop).collect();
        drop(controls);
    }

    pub fn drivers(&self) -> Vec<DriverStatus> {
        let status = |feed: &Feed| DriverStatus {
            name: feed.name.into(),
            findings: match feed.findings.as_slice() {
                [] if !feed.discovered => {
                    vec![Finding::problem("the driver has not finished starting", "look for errors in the kernel log")]
                }
                findings => findings.to_vec(),
            },
        };
        self.wiring.lock().feeds.feeds.iter().map(status).collect()
    }

    /// Cuts off every feed, and returns its control and its end. `None` if that has been done already.
    pub(super) fn disconnect(self: &Arc<Self>) -> Option<Vec<Cut>> {
        let mut wiring = self.wiring.lock();
        if std::mem::replace(&mut wiring.feeds.released, true) {
            return None;
        }
        let cut = (0..wiring.feeds.feeds.len()).map(|position| {
            self.hear(&mut wiring, position, Notice::Interrupted { reason: RELEASED.into() });
            let feed = &mut wiring.feeds.feeds[position];
            let old = std::mem::replace(&mut feed.end, FeedEnd::new(self, position));
            (feed.control.take(), Arc::downgrade(&old) as Weak<dyn Report>)
        });
        Some(cut.collect())
    }

    pub(super) fn reconnect(&self) {
        let count = self.wiring.lock().feeds.feeds.len();
        (0..count).for_each(|feed| self.connect(feed));
        self.wiring.lock().feeds.released = false;
    }

    /// Reads every hardware field now, those of slow sources too if asked. Returns whether that ended in time.
    pub fn refresh(&self, slow: bool, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        let mut wiring = self.wiring.lock();
        let feeds = &mut wiring.feeds;
        feeds.next_token += 1;
        let token = feeds.next_token;
        let in_use = |&feed: &usize| !feeds.feeds[feed].end.devices.read().is_empty();
        let asked: Vec<_> = (0..feeds.feeds.len()).filter(in_use).collect();
        asked.iter().for_each(|&feed| feeds.feeds[feed].command(Command::Refresh { token, slow }));
        feeds.refreshes.insert(token, asked);
        self.answered.wait_while_until(&mut wiring, |wiring| !wiring.feeds.refreshes[&token].is_empty(), deadline);
        wiring.feeds.refreshes.remove(&token).is_some_and(|waiting| waiting.is_empty())
    }

    fn hear(&self, wiring: &mut Wiring, feed: usize, notice: Notice) {
        let feeds = &mut wiring.feeds;
        let end = feeds.feeds[feed].end.clone();
        if matches!(notice, Notice::Discovered | Notice::Interrupted { .. }) {
            feeds.feeds[feed].discovered = true;
            self.answered.notify_all();
        }
        match notice {
            Notice::Findings(findings) => feeds.feeds[feed].findings = findings,
            // A driver that finds nothing at all is being reloaded, or cannot start. That says nothing of the hardware.
            Notice::Discovered if end.devices.read().is_empty() => {
                self.settle_released(feeds.feeds[feed].name, DeviceState::Unreachable, NOT_FOUND_AGAIN);
            }
            Notice::Discovered => self.settle_released(feeds.feeds[feed].name, DeviceState::Lost, UNLISTED),
            Notice::MissedTicks(_) => {}
            _ if !feeds.started => feeds.held.push((feed, notice)),
            Notice::Opened(devices) => devices.iter().for_each(|device| self.bind(wiring, &end, device)),
            Notice::State { device, state, reason } => {
                end.devices.read().get(&device).inspect(|device| self.set_state(device, state, &reason));
            }
            Notice::Closed(handle) => {
                let Some(device) = end.devices.write().remove(&handle) else { return };
                feeds.bindings.remove(&device.index);
                if device.lock().state != DeviceState::Lost {
                    self.set_state(&device, DeviceState::Lost, UNLISTED);
                }
            }
            Notice::Interrupted { reason } => {
                self.settle_released(feeds.feeds[feed].name, DeviceState::Unreachable, &reason);
                for device in std::mem::take(&mut *end.devices.write()).values() {
                    feeds.bindings.remove(&device.index);
                    // What the hardware was last seen to do says more than the worker's end.
                    if device.lock().state.is_up() {
                        self.set_state(device, DeviceState::Unreachable, &reason);
                    }
                }
                feeds.refreshes.values_mut().for_each(|waiting| waiting.retain(|&other| other != feed));
            }
            Notice::Refreshed(token) => {
                feeds.refreshes.entry(token).and_modify(|waiting| waiting.retain(|&other| other != feed));
                self.answered.notify_all();
            }
        }
    }

    /// For the devices that a driver has not taken back after a release.
    fn settle_released(&self, driver: &str, state: DeviceState, reason: &str) {
        let is_left = |device: &&Arc<Device>| {
            device.driver == driver && [RELEASED, NOT_FOUND_AGAIN].contains(&device.lock().reason.as_str())
        };
        self.devices().iter().filter(is_left).for_each(|device| self.set_state(device, state, reason));
    }

    fn bind(&self, wiring: &mut Wiring, end: &FeedEnd, announcement: &Announcement) {
        let Some(device) = self.admit(wiring.feeds.feeds[end.feed].name, &announcement.info) else { return };
        let binding = Binding { feed: end.feed, handle: announcement.device, plan: Vec::new() };
        if let Some(old) = wiring.feeds.bindings.insert(device.index, binding) {
            wiring.feeds.feeds[old.feed].end.devices.write().remove(&old.handle);
        }
        end.devices.write().insert(announcement.device, device.clone());
        device.lock().announce(announcement);
        self.replan(wiring, &device);
        self.set_state(&device, announcement.state, &announcement.reason);
    }

    fn set_state(&self, device: &Device, state: DeviceState, reason: &str) {
        let mut data = device.lock();
        let was = data.state;
        let is_first = was == DeviceState::Unreachable && data.reason.is_empty();
        data.set_state(state, reason);
        let is_down = !state.is_up() && reason != RELEASED;
        data.down_since = is_down.then(|| data.down_since.unwrap_or_else(Moment::now));
        drop(data);
        if is_down && (was != state || is_first) {
            tracing::warn!("device {} is {state}: {reason}", device.index);
        } else if state.is_up() && !was.is_up() && !is_first {
            tracing::info!("device {} is back", device.index);
        }
        if was != state && !(was.is_up() && state.is_up()) {
            self.state_listener.get().inspect(|listener| listener());
        }
    }

    /// Sets what is called when a device goes down or comes up. It must not call into the node.
    pub fn on_state_change(&self, listener: impl Fn() + Send + Sync + 'static) {
        self.state_listener.get_or_init(|| Box::new(listener));
    }

    /// Passes a read's events and lines on to the journal, without waiting for it.
    fn submit_reports(&self, device: &Device, readings: &Readings) {
        let identity = device.identity();
        let place = Place { address: identity.info.pci, device_ids: vec![identity.id.clone()], has_unlisted: false };
        let events =
            readings.events.iter().map(|what| Entry::now(Some(identity.id.clone()), device.driver, what.clone()));
        let lines = readings.lines.iter().map(|text| Line::new(Moment::now(), device.driver, text, place.clone()));
        for submission in events.map(Submission::Event).chain(lines.map(Submission::Line)) {
            if self.events.try_send(submission).is_err() {
                self.dropped_events.fetch_add(1, SeqCst);
            }
        }
    }
}
