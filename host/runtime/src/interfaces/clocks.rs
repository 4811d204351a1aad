//! `accelmon:plugin/clocks`.

use crate::active::DeviceAccess;
use crate::bindings::clocks::{Host, Mode, Ratios};
use crate::grants::{Grants, RunPermissions};
use crate::policy::Grant;
use accelmon_core::catalog::{CLOCK_CORE, CLOCK_MAX, CLOCK_MEMORY};
use accelmon_core::controls::Knob;
use accelmon_core::gate::{BusyMonitor, Claim, Refusal};
use accelmon_core::leases::Lease;
use accelmon_core::{DeviceIndex, Node};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

const READ_TIMEOUT: Duration = Duration::from_secs(1);

/// An instance's leases. They end with it, on another thread, since a write to a sick device can hang.
#[derive(Default)]
pub struct ClockLeases(HashMap<DeviceIndex, WatchedLease>);

/// A lease that also ends when somebody else comes to the device, whose work must not run at our clocks.
struct WatchedLease {
    lease: Arc<Mutex<Result<Lease, Refusal>>>,
    _monitor: BusyMonitor,
    _claim: Arc<Claim>,
}

impl WatchedLease {
    fn take(access: &DeviceAccess, plugin: &str, index: DeviceIndex, force: bool) -> anyhow::Result<Self> {
        let claim = access.gate.claim(index, force)?;
        let lease = access.leases.take(index, &format!("plugin {plugin}"))?;
        let lease = Arc::new(Mutex::new(Ok(lease)));
        // The device's lock is given back, since the plugin's own workers need it.
        let claim = Arc::new(claim.unlocked());
        let watched = Arc::downgrade(&lease);
        let monitor = claim.monitor(move |refusal| {
            if let Some(lease) = watched.upgrade() {
                *lease.lock() = Err(refusal);
            }
        })?;
        Ok(Self { lease, _monitor: monitor, _claim: claim })
    }

    fn set(&self, level: &str) -> anyhow::Result<()> {
        Ok(self.lease.lock().as_ref().map_err(Refusal::clone)?.set(Knob::PerformanceLevel, level)?)
    }

    /// Fails if the lease has been ended, since what the plugin has measured since was at other clocks.
    fn check(&self) -> Result<(), Refusal> {
        self.lease.lock().as_ref().map(drop).map_err(Refusal::clone)
    }
}

impl Drop for ClockLeases {
    fn drop(&mut self) {
        for (_, lease) in self.0.drain() {
            std::thread::spawn(|| drop(lease));
        }
    }
}

pub struct ClocksHost<'a> {
    pub access: &'a Arc<DeviceAccess>,
    pub plugin: &'a str,
    pub grants: &'a Grants,
    pub run: &'a RunPermissions,
    pub leases: &'a mut ClockLeases,
}

impl Host for ClocksHost<'_> {
    async fn set_mode(&mut self, device: u32, mode: Mode) -> Result<Ratios, String> {
        self.grants.require(Grant::Clocks)?;
        self.run.require_device(device)?;
        let change = ModeChange {
            access: self.access.clone(),
            plugin: self.plugin.into(),
            device: DeviceIndex(device),
            force: self.run.force,
            mode,
        };
        // The lease travels as `ClockLeases`, so that it ends on a thread of its own if this call is dropped.
        let mut leases = ClockLeases(self.leases.0.remove_entry(&change.device).into_iter().collect());
        let changing = tokio::task::spawn_blocking(move || (change.apply(&mut leases), leases));
        let (outcome, mut kept) = changing.await.map_err(|error| error.to_string())?;
        self.leases.0.extend(kept.0.drain());
        outcome.map_err(|error| error.to_string())
    }
}

struct ModeChange {
    access: Arc<DeviceAccess>,
    plugin: String,
    device: DeviceIndex,
    force: bool,
    mode: Mode,
}

impl ModeChange {
    /// This may block.
    fn apply(&self, leases: &mut ClockLeases) -> anyhow::Result<Ratios> {
        self.access.leases.check_allowed()?;
        match self.mode {
            Mode::Query => leases.0.get(&self.device).map_or(Ok(()), WatchedLease::check)?,
            Mode::Default => leases.0.remove(&self.device).map_or(Ok(()), |lease| lease.check())?,
            Mode::Profiling => self.set_level(leases, "profile_standard")?,
            Mode::MinimumMemory => self.set_level(leases, "profile_min_mclk")?,
            Mode::MinimumEngine => self.set_level(leases, "profile_min_sclk")?,
            Mode::Peak => self.set_level(leases, "profile_peak")?,
        }
        Ok(ratios(&self.access.node, self.device))
    }

    fn set_level(&self, leases: &mut ClockLeases, level: &str) -> anyhow::Result<()> {
        let lease = match leases.0.entry(self.device) {
            Entry::Occupied(held) => held.into_mut(),
            Entry::Vacant(free) => {
                free.insert(WatchedLease::take(&self.access, &self.plugin, self.device, self.force)?)
            }
        };
        lease.set(level)
    }
}

fn ratios(node: &Node, index: DeviceIndex) -> Ratios {
    node.refresh(false, READ_TIMEOUT);
    let read = |field| node.device(index)?.latest(field).ok()?.value.number();
    let ratio = |current, domain| Some(read(current)? / read(CLOCK_MAX.of(domain)).filter(|&top| top > 0.0)?);
    Ratios { memory: ratio(CLOCK_MEMORY, "memory"), engine: ratio(CLOCK_CORE, "core") }
}
