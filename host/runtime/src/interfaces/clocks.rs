//! `accelmon:plugin/clocks`.

use crate::bindings::clocks::{Host, Mode, Ratios};
use crate::sandbox::{Guest, Sandbox};
use crate::settings::Grant;
use accelmon_core::catalog::{CLOCK_CORE, CLOCK_MAX, CLOCK_MEMORY};
use accelmon_core::controls::Knob;
use accelmon_core::gate::{Claim, Lookout, Refusal};
use accelmon_core::leases::Lease;
use accelmon_core::{DeviceIndex, Node};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

const READ_TIMEOUT: Duration = Duration::from_secs(1);

/// An instance's leases. They end with it, on another thread, since a write to a sick device can hang.
#[derive(Default)]
pub struct ClockLeases(HashMap<u32, WatchedLease>);

/// A lease that also ends when somebody else comes to the device, whose work must not run at our clocks.
struct WatchedLease {
    lease: Arc<Mutex<Result<Lease, Refusal>>>,
    _lookout: Lookout,
    _claim: Arc<Claim>,
}

impl WatchedLease {
    fn take(sandbox: &Sandbox, index: DeviceIndex, force: bool) -> anyhow::Result<Self> {
        let access = &sandbox.shared.access;
        let claim = access.gate.claim(index, force)?;
        let lease = access.leases.take(index, &format!("plugin {}", sandbox.name))?;
        let lease = Arc::new(Mutex::new(Ok(lease)));
        // The plugin's own workers need the lock.
        let claim = Arc::new(claim.unlocked());
        let watched = Arc::downgrade(&lease);
        let lookout = claim.look_out(move |refusal| {
            if let Some(lease) = watched.upgrade() {
                *lease.lock() = Err(refusal);
            }
        })?;
        Ok(Self { lease, _lookout: lookout, _claim: claim })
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

impl Host for Guest {
    async fn set_mode(&mut self, device: u32, mode: Mode) -> Result<Ratios, String> {
        self.require_device(Grant::Clocks, device)?;
        let sandbox = self.sandbox.clone();
        let force = self.terms.force;
        let mut lease = self.clock_leases.0.remove(&device);
        let call = tokio::task::spawn_blocking(move || {
            let shared = &sandbox.shared;
            let index = DeviceIndex(device);
            let mut change = || {
                shared.access.leases.check_allowed()?;
                let level = match mode {
                    Mode::Default | Mode::Query => {
                        let checked = lease.as_ref().map_or(Ok(()), WatchedLease::check);
                        lease.take_if(|_| matches!(mode, Mode::Default));
                        return Ok(checked?);
                    }
                    Mode::Profiling => "profile_standard",
                    Mode::MinimumMemory => "profile_min_mclk",
                    Mode::MinimumEngine => "profile_min_sclk",
                    Mode::Peak => "profile_peak",
                };
                let held = match lease.take() {
                    Some(held) => held,
                    None => WatchedLease::take(&sandbox, index, force)?,
                };
                lease.insert(held).set(level)
            };
            let outcome = change().map(|()| ratios(&shared.node, index));
            (
                outcome.map_err(|error| error.to_string()),
                ClockLeases(lease.map(|lease| (device, lease)).into_iter().collect()),
            )
        });
        let (outcome, mut kept) = call.await.map_err(|error| error.to_string())?;
        self.clock_leases.0.extend(kept.0.drain());
        outcome
    }
}

fn ratios(node: &Node, index: DeviceIndex) -> Ratios {
    node.refresh(false, READ_TIMEOUT);
    let read = |field| node.device(index)?.latest(field).ok()?.value.number();
    let ratio = |current, domain| Some(read(current)? / read(CLOCK_MAX.of(domain)).filter(|&top| top > 0.0)?);
    Ratios { memory: ratio(CLOCK_MEMORY, "memory"), engine: ratio(CLOCK_CORE, "core") }
}
