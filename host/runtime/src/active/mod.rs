//! Work on a device, for plugins and for the command line. Each piece of work claims the device at the gate, and gets a
//! fresh worker.

mod ascend;
mod compute;
mod numbering;
mod profiler;
mod worker;

pub use ascend::AscendObject;
pub use compute::ClaimedSession;
pub use profiler::Profiler;

use accelmon_core::gate::Gate;
use accelmon_core::leases::Leases;
use accelmon_core::store::Device;
use accelmon_core::{DeviceIndex, Node, host_memory, units};
use accelmon_protocols::Provider;
use accelmon_protocols::compute::ErrorKind::Unavailable;
use accelmon_protocols::compute::Result;
use bytesize::ByteSize;
use serde::Deserialize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// Pinned memory cannot be swapped or reclaimed, so tests leave most of what is available alone.
const DEFAULT_PART_OF_AVAILABLE: u64 = 4;
const MAX_DEFAULT_HOST_MEMORY: u64 = 64 << 30;

/// What it takes to load a device.
pub struct DeviceAccess {
    pub node: Arc<Node>,
    pub gate: Arc<Gate>,
    pub compute: Arc<dyn Provider>,
    pub leases: Arc<Leases>,
    pub settings: ActiveSettings,
}

/// `[diagnostics]` in the main config.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ActiveSettings {
    /// For the tests of all devices together. `None` for a part of what is available.
    #[serde(deserialize_with = "units::size")]
    pub host_memory: Option<ByteSize>,
    /// A worker that takes longer over one call is held to be hung.
    #[serde(deserialize_with = "units::duration")]
    pub call_timeout: Duration,
    pub locks: Option<PathBuf>,
}

impl Default for ActiveSettings {
    fn default() -> Self {
        Self { host_memory: None, call_timeout: Duration::from_secs(30), locks: None }
    }
}

impl DeviceAccess {
    pub(crate) fn device(&self, index: u32) -> Result<Arc<Device>> {
        self.node.device(DeviceIndex(index)).ok_or_else(|| Unavailable.because(format!("there is no device {index}")))
    }

    /// A device has one session at a time, so equal shares keep the node under its cap, across processes too.
    pub(crate) fn host_memory_share(&self) -> Result<u64> {
        let cap = match self.settings.host_memory {
            Some(size) => size.0,
            None => {
                let unknown = || Unavailable.because("cannot read /proc/meminfo; set host_memory under [diagnostics]");
                let available = host_memory::available().ok_or_else(unknown)?;
                (available / DEFAULT_PART_OF_AVAILABLE).min(MAX_DEFAULT_HOST_MEMORY)
            }
        };
        Ok(cap / self.node.devices().len() as u64)
    }
}
