//! The ways in: HTTP and the control socket, which serve the routes in [`api`], and the RDC port. [`kubelet`] asks out.

pub mod api;
mod blocking;
mod connections;
pub mod control;
pub mod device_list;
pub mod http;
pub mod kubelet;
pub mod rdc;
mod stalls;
pub mod tls;
pub mod token;

use accelmon_core::controls::Controls;
use accelmon_core::driver::Finding;
use accelmon_core::health::Health;
use accelmon_core::jobs::Jobs;
use accelmon_core::state::SavedState;
use accelmon_core::{DeviceIndex, Node};
use accelmon_runtime::{DeviceAccess, Plugins};
use parking_lot::Mutex;
use std::sync::Arc;

/// Plants a named fault in a simulated device.
pub type Injector = Box<dyn Fn(DeviceIndex, &str) -> anyhow::Result<()> + Send + Sync>;

/// Everything that requests are answered from.
pub struct Host {
    pub node: Arc<Node>,
    pub saved: Arc<SavedState>,
    pub health: Arc<Health>,
    pub plugins: Plugins,
    pub jobs: Arc<Jobs>,
    pub access: Arc<DeviceAccess>,
    /// Only where the config allows writing to hardware.
    pub controls: Option<Arc<dyn Controls>>,
    /// Only with simulated devices.
    pub injector: Option<Injector>,
    /// How the last reload of the config went.
    pub last_reload: Mutex<Option<Finding>>,
}
