//! How a sampler reaches the node, to list its devices and to report their states and its findings.

use super::drivers::DeviceBinding;
use super::{Node, Sampling};
use crate::driver::{Finding, Readings};
use crate::health::{EventDraft, Line, LineSubject, Submission};
use crate::sampler::SampledDevice;
use crate::store::Device;
use crate::{Clock, DeviceState, StateReason};
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

const UNLISTED: &str = "the driver no longer lists it";

/// Every thread and device of one sampler holds it. No method blocks for long.
pub struct NodeLink {
    node: Weak<Node>,
    pub clock: Clock,
    /// The driver's position among those attached.
    pub(super) driver: usize,
}

impl NodeLink {
    pub(super) fn new(node: &Arc<Node>, driver: usize) -> Arc<Self> {
        Arc::new(Self { node: Arc::downgrade(node), clock: node.clock.clone(), driver })
    }

    /// Returns `None` once the node has been dropped.
    pub fn node(&self) -> Option<Arc<Node>> {
        self.node.upgrade()
    }

    /// Runs `change` under the node's lock, unless this sampler has been stopped and is only winding down.
    fn update(&self, change: impl FnOnce(&Node, &mut Sampling)) {
        let Some(node) = self.node() else { return };
        let mut sampling = node.sampling.lock();
        let running = sampling.drivers.attached[self.driver].running.as_ref();
        if running.is_some_and(|running| std::ptr::eq(self, &*running.link)) {
            change(&node, &mut sampling);
        }
    }

    pub fn set_findings(&self, findings: Vec<Finding>) {
        self.update(|_, sampling| sampling.drivers.attached[self.driver].findings = findings);
    }

    /// `None` says that the sampler has all of its threads again.
    pub fn set_thread_problem(&self, error: Option<&io::Error>) {
        self.update(|_, sampling| sampling.drivers.attached[self.driver].set_thread_problem(error));
    }

    /// A first scan is over, and every card in it has been listed.
    pub fn finish_discovery(&self) {
        self.update(|node, sampling| {
            let drivers = &mut sampling.drivers;
            let has_devices = drivers.bindings.values().any(|binding| binding.sampled.link.driver == self.driver);
            let attached = &mut drivers.attached[self.driver];
            attached.has_finished_discovery = true;
            node.discovery_finished.notify_all();
            if has_devices {
                node.set_state_after_release(attached.name, DeviceState::Lost, &UNLISTED.into());
            } else {
                // A driver that finds nothing at all is being reloaded, or cannot start. That says nothing of the hardware.
                node.set_state_after_release(
                    attached.name,
                    DeviceState::Unreachable,
                    &StateReason::NotFoundSinceRelease,
                );
            }
        });
    }

    /// Takes in the devices that a card has now. Any that it had before and that are not among them are lost.
    pub fn replace_devices(&self, closed: &[Arc<SampledDevice>], opened: &[Arc<SampledDevice>]) {
        self.update(|node, sampling| {
            if !sampling.drivers.has_started {
                let unnumbered = &mut sampling.drivers.unnumbered;
                // A device that has vanished is still given its index, and is listed as lost.
                for sampled in closed {
                    sampled.mark_before_start(DeviceState::Lost, &UNLISTED.into());
                }
                unnumbered.retain(|device| opened.is_empty() || !closed.iter().any(|old| Arc::ptr_eq(old, device)));
                unnumbered.extend_from_slice(opened);
                return;
            }
            for device in opened {
                node.bind(sampling, device);
            }
            for sampled in closed {
                let stored = sampled.stored.write().take();
                let Some(device) = stored else { continue };
                sampling.drivers.bindings.remove(&device.index);
                let state = device.lock().state;
                if state != DeviceState::Lost {
                    node.set_state(&device, DeviceState::Lost, UNLISTED.into());
                }
            }
        });
    }

    pub fn publish_state(&self, sampled: &SampledDevice) {
        self.update(|node, _| {
            let stored = sampled.stored.read().clone();
            if let Some(device) = stored {
                let (state, reason) = sampled.state_and_reason();
                node.set_state(&device, state, reason);
            }
        });
    }

    pub fn interrupt(&self, reason: &str) {
        let reason = reason.into();
        self.update(|node, sampling| node.unbind_all(sampling, self.driver, &reason));
    }

    pub fn count_missed_ticks(&self, count: u64) {
        if let Some(node) = self.node() {
            node.missed_ticks.fetch_add(count, SeqCst);
        }
    }

    /// Passes a read's events and lines on to the journal, without waiting for it.
    pub fn submit_events(&self, device: &Device, readings: &Readings) {
        let Some(node) = self.node() else { return };
        let identity = device.identity();
        let place =
            LineSubject { address: identity.info.pci, device_ids: vec![identity.id.clone()], has_unlisted: false };
        let now = self.clock.now();
        let events = readings
            .events
            .iter()
            .map(|what| EventDraft::new(now, Some(identity.id.clone()), device.driver, what.clone()));
        let lines = readings.lines.iter().map(|text| Line::new(now, device.driver, text, place.clone()));
        for submission in events.map(Submission::Event).chain(lines.map(Submission::Line)) {
            if node.events.try_send(submission).is_err() {
                node.dropped_events.fetch_add(1, SeqCst);
            }
        }
    }
}

impl Node {
    /// Finds or adds the node's device for one that a driver has opened, and has it sampled.
    pub(super) fn bind(&self, sampling: &mut Sampling, sampled: &Arc<SampledDevice>) {
        let driver = sampling.drivers.attached[sampled.link.driver].name;
        let Some(device) = self.find_or_add_device(driver, &sampled.info) else { return };
        let binding = DeviceBinding { sampled: sampled.clone(), plan: Vec::new() };
        if let Some(replaced) = sampling.drivers.bindings.insert(device.index, binding) {
            *replaced.sampled.stored.write() = None;
        }
        *sampled.stored.write() = Some(device.clone());
        device.lock().announce(&sampled.fields, self.clock.now());
        self.replan(sampling, &device);
        let (state, reason) = sampled.state_and_reason();
        self.set_state(&device, state, reason);
    }

    /// Cuts a driver off from its devices, which are unreachable until it opens them again.
    pub(super) fn unbind_all(&self, sampling: &mut Sampling, driver: usize, reason: &StateReason) {
        let drivers = &mut sampling.drivers;
        self.set_state_after_release(drivers.attached[driver].name, DeviceState::Unreachable, reason);
        for sampled in drivers.unnumbered.iter().filter(|sampled| sampled.link.driver == driver) {
            sampled.mark_before_start(DeviceState::Unreachable, reason);
        }
        for (_, binding) in drivers.bindings.extract_if(|_, binding| binding.sampled.link.driver == driver) {
            let stored = binding.sampled.stored.write().take();
            let Some(device) = stored else { continue };
            // A device that is down already stays as it is, since that says more than the end of its driver.
            let state = device.lock().state;
            if state.is_up() {
                self.set_state(&device, DeviceState::Unreachable, reason.clone());
            }
        }
    }

    /// Gives a state to the devices that a driver has not taken back after a release.
    fn set_state_after_release(&self, driver: &str, state: DeviceState, reason: &StateReason) {
        for device in self.devices().iter().filter(|device| device.driver == driver) {
            let is_left = matches!(device.lock().reason, StateReason::Released | StateReason::NotFoundSinceRelease);
            if is_left {
                self.set_state(device, state, reason.clone());
            }
        }
    }

    fn set_state(&self, device: &Device, state: DeviceState, reason: StateReason) {
        let is_down = !state.is_up() && reason != StateReason::Released;
        let mut data = device.lock();
        let previous = data.state;
        let is_first = previous == DeviceState::Unreachable && data.reason == StateReason::None;
        data.set_state(state, reason.clone(), self.clock.now());
        data.down_since = is_down.then(|| data.down_since.unwrap_or(self.clock.now()));
        drop(data);

        if is_down && (previous != state || is_first) {
            tracing::warn!("device {} is {state}: {reason}", device.index);
        } else if state.is_up() && !previous.is_up() && !is_first {
            tracing::info!("device {} is back", device.index);
        }
        let stays_up = previous.is_up() && state.is_up();
        if previous != state
            && !stays_up
            && let Some(listener) = self.state_listener.get()
        {
            listener();
        }
    }

    /// Sets what is called when a device goes down or comes up. It must not call into the node.
    pub fn on_state_change(&self, listener: impl Fn() + Send + Sync + 'static) {
        self.state_listener.get_or_init(|| Box::new(listener));
    }
}
