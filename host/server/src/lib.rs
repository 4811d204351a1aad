//! The ways in: HTTP and the control socket. Both serve the routes in [`api`].

pub mod api;
mod connections;
pub mod control;
pub mod device_list;
pub mod http;

use accelmon_core::health::Health;
use accelmon_core::{DeviceIndex, Node};
use accelmon_runtime::Plugins;
use std::sync::Arc;

/// Plants a named fault in a simulated device.
pub type Injector = Box<dyn Fn(DeviceIndex, &str) -> anyhow::Result<()> + Send + Sync>;

/// Everything that requests are answered from.
pub struct Host {
    pub node: Arc<Node>,
    pub health: Arc<Health>,
    pub plugins: Plugins,
    /// Only with simulated devices.
    pub injector: Option<Injector>,
}
