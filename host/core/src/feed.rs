//! The messages between a driver's sampler and the node.
//!
//! They are plain data, so the sampler runs the same in the daemon and at the far end of a worker's pipe.

use crate::driver::{Finding, Readings};
use crate::{DeviceInfo, DeviceState, FieldId, Moment};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A sampler's own number for an open device. Opening a device again gives it a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Handle(pub u32);

/// The node's end of a feed. No method blocks for long, and any thread may call them.
pub trait Report: Send + Sync + 'static {
    fn notice(&self, notice: Notice);

    fn readings(&self, device: Handle, at: Moment, readings: &Readings);

    /// Follows the last readings of a tick.
    fn tick_done(&self) {}
}

/// The sampler's end of a feed. Dropping it stops the sampler.
pub trait Control: Send + Sync + 'static {
    /// Never blocks, and never reports from the calling thread.
    fn command(&self, command: Command);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// Replaces the driver's findings.
    Findings(Vec<Finding>),
    /// The devices of one card. Nothing of them is read until they get a plan.
    Opened(Vec<Announcement>),
    State {
        device: Handle,
        state: DeviceState,
        reason: String,
    },
    /// The handle is finished with; its last state stands until the device is opened again.
    Closed(Handle),
    /// The first scan is over, and every card in it has been announced.
    Discovered,
    /// The sampler itself is gone, and every handle with it. Its devices are unreachable until they are opened again.
    Interrupted {
        reason: String,
    },
    /// The [`Command::Refresh`] with this token is done.
    Refreshed(u64),
    /// This many reads were skipped because the one before ran late.
    MissedTicks(u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Announcement {
    pub device: Handle,
    pub info: DeviceInfo,
    /// The supported fields, each with the shortest period at which it can be read. Empty if it failed to open.
    pub fields: Vec<(FieldId, Duration)>,
    pub state: DeviceState,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// Replaces what is read from a device, and how often. Fields that are new or faster are read at once.
    Plan { device: Handle, periods: Vec<(FieldId, Duration)> },
    /// Reads every planned field now, then answers with the token. Slow sources join in only if `slow` is set.
    Refresh { token: u64, slow: bool },
}
