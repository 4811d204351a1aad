//! An open device as its sampler sees it: its state, and how long an outage may last before the device is lost.

use crate::driver::{Outage, Readings};
use crate::node::NodeLink;
use crate::store::Device;
use crate::{DeviceInfo, DeviceState, FieldId, Moment, StateReason, own_workers};
use parking_lot::{Mutex, RwLock};
use std::sync::Arc;
use std::time::Duration;

/// A lost device drains its node, so a few failed reads must not be enough.
const SILENCE_LIMIT: Duration = Duration::from_secs(5);

/// All of a device's tasks share it. Opening the card again makes a new one.
pub struct SampledDevice {
    pub link: Arc<NodeLink>,
    pub info: DeviceInfo,
    /// The supported fields, each with the shortest period at which it can be read. It is empty if opening failed.
    pub fields: Vec<(FieldId, Duration)>,
    /// Where readings go. It is `None` until the node has numbered its devices, and again once this one is closed.
    pub stored: RwLock<Option<Arc<Device>>>,
    status: Mutex<DeviceStatus>,
}

impl SampledDevice {
    pub fn new(
        link: Arc<NodeLink>,
        info: DeviceInfo,
        fields: Vec<(FieldId, Duration)>,
        state: DeviceState,
        reason: &str,
    ) -> Arc<Self> {
        let status = Mutex::new(DeviceStatus::new(state, reason));
        Arc::new(Self { link, info, fields, stored: RwLock::new(None), status })
    }

    pub fn state(&self) -> DeviceState {
        self.status.lock().state
    }

    pub fn state_and_reason(&self) -> (DeviceState, StateReason) {
        let status = self.status.lock();
        (status.state, status.reason.clone())
    }

    pub fn record(&self, at: Moment, readings: &mut Readings) {
        own_workers::hide_sampling_workers(readings, at);
        let stored = self.stored.read();
        let Some(device) = &*stored else { return };
        device.lock().record(at, readings);
        if !readings.events.is_empty() || !readings.lines.is_empty() {
            self.link.submit_events(device, readings);
        }
    }

    /// Ends any outage. Returns whether the state changed.
    pub fn set_state(&self, state: DeviceState, reason: &str) -> bool {
        self.update(|status| status.set(state, reason))
    }

    /// Sets the state with which the node will list a device that was closed before it had an index.
    pub fn mark_before_start(&self, state: DeviceState, reason: &StateReason) {
        self.status.lock().set(state, reason);
    }

    pub fn note_stall(&self) {
        self.update(DeviceStatus::note_stall);
    }

    /// The device did not answer at `now`. Returns whether the state changed.
    pub fn note_outage(&self, outage: &Outage, now: Moment) -> bool {
        self.update(|status| status.note_outage(outage, now))
    }

    fn update(&self, change: impl FnOnce(&mut DeviceStatus)) -> bool {
        let mut status = self.status.lock();
        let before = status.state;
        change(&mut status);
        let has_changed = status.state != before;
        // The node reads the status under its own lock, so ours must be free by then.
        drop(status);
        if has_changed {
            self.link.publish_state(self);
        }
        has_changed
    }
}

struct DeviceStatus {
    state: DeviceState,
    reason: StateReason,
    outage: Option<OutageClock>,
}

struct OutageClock {
    began: Moment,
    /// The start of the outage, or the last sign of a reset.
    silent_since: Moment,
}

fn state_reason(text: &str) -> StateReason {
    if text.is_empty() { StateReason::None } else { text.into() }
}

impl DeviceStatus {
    fn new(state: DeviceState, reason: &str) -> Self {
        Self { state, reason: state_reason(reason), outage: None }
    }

    fn set(&mut self, state: DeviceState, reason: &str) {
        self.outage = None;
        self.change(state, reason);
    }

    /// A read has not returned. Dead firmware often times out, and that must not take back the device's loss.
    fn note_stall(&mut self) {
        if self.outage.is_none() || self.state != DeviceState::Lost {
            self.change(DeviceState::Unresponsive, "a read has not returned");
        }
    }

    fn note_outage(&mut self, outage: &Outage, now: Moment) {
        let clock = self.outage.get_or_insert(OutageClock { began: now, silent_since: now });
        match outage {
            Outage::Silent { reason } if now >= clock.silent_since + SILENCE_LIMIT => {
                self.change(DeviceState::Lost, reason);
            }
            Outage::Resetting { reason, limit } if now >= clock.began + *limit => {
                self.change(DeviceState::Lost, &format!("{reason}, and that has lasted over {} s", limit.as_secs()));
            }
            Outage::Resetting { .. } => clock.silent_since = now,
            Outage::Silent { .. } | Outage::DriverStopped => {}
        }
        if self.state.is_up() {
            self.change(DeviceState::Unreachable, outage.reason());
        }
    }

    /// A device that stays in its state keeps the first reason for it.
    fn change(&mut self, state: DeviceState, reason: &str) {
        if self.state != state {
            self.state = state;
            self.reason = state_reason(reason);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use DeviceState::{Lost, Unreachable, Up};

    const SILENT: Outage = Outage::silent("silent");
    const RESETTING: Outage = Outage::resetting("resetting", Duration::from_secs(60));

    /// Each step is a second, what a read then found, and the state that must follow.
    #[track_caller]
    fn play(steps: &[(u64, Option<Outage>, DeviceState)]) -> DeviceStatus {
        let mut status = DeviceStatus::new(Up, "");
        for (second, outage, state) in steps {
            match outage {
                Some(outage) => status.note_outage(outage, Moment(0) + Duration::from_secs(*second)),
                None => status.set(Up, ""),
            };
            assert_eq!(status.state, *state, "at {second} s");
        }
        status
    }

    #[test]
    fn only_unbroken_silence_loses_a_device() {
        play(&[
            (0, Some(SILENT), Unreachable),
            (4, None, Up),
            (5, Some(SILENT), Unreachable),
            (9, Some(SILENT), Unreachable),
            (10, Some(SILENT), Lost),
            (11, Some(RESETTING), Lost),
            (12, None, Up),
        ]);
    }

    #[test]
    fn a_reset_gets_its_time_and_no_more() {
        play(&[(0, Some(SILENT), Unreachable), (59, Some(RESETTING), Unreachable), (60, Some(RESETTING), Lost)]);
        play(&[(20, Some(RESETTING), Unreachable), (24, Some(SILENT), Unreachable), (25, Some(SILENT), Lost)]);
    }

    #[test]
    fn a_read_that_times_out_does_not_take_back_a_loss() {
        let mut status = play(&[(0, Some(SILENT), Unreachable), (5, Some(SILENT), Lost)]);
        status.note_stall();
        assert_eq!(status.state, Lost);
    }
}
