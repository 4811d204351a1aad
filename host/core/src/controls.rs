//! Writing to hardware. The host has an implementation only where the config allows it.

use crate::store::Device;
use crate::{DeviceIndex, Node};

/// Every method may block.
pub trait Controls: Send + Sync {
    /// The devices that a reset of this one takes down, itself included. Fails if it cannot be reset.
    fn reset_reaches(&self, node: &Node, device: &Device) -> anyhow::Result<Vec<DeviceIndex>>;

    fn reset(&self, device: &Device) -> anyhow::Result<()>;
}
