//! Writing to hardware. Settings are changed through leases.

use crate::store::Device;
use crate::{DeviceIndex, Node};
use serde::{Deserialize, Serialize};

/// A setting of a device. The names are saved, so they never change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Knob {
    /// By the driver's own name for the level.
    PerformanceLevel,
    /// In microwatts.
    PowerCap,
    /// In megahertz.
    CoreClockLimit,
    MemoryClockLimit,
}

impl Knob {
    pub fn is_clock_limit(self) -> bool {
        matches!(self, Self::CoreClockLimit | Self::MemoryClockLimit)
    }
}

/// Every method may block.
pub trait Controls: Send + Sync {
    /// The devices that a reset of this one takes down, itself included. Fails if it cannot be reset.
    fn reset_reaches(&self, node: &Node, device: &Device) -> anyhow::Result<Vec<DeviceIndex>>;

    fn reset(&self, device: &Device) -> anyhow::Result<()>;

    /// The current value, in a form that `set` takes.
    fn setting(&self, device: &Device, knob: Knob) -> anyhow::Result<String>;

    /// A setting that must be made before `knob` can be. It is saved and restored like any other.
    fn prerequisite(&self, _device: &Device, _knob: Knob) -> Option<(Knob, &'static str)> {
        None
    }

    fn set(&self, device: &Device, knob: Knob, value: &str) -> anyhow::Result<()>;
}
