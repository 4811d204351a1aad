//! `accelmon:plugin/clocks`.

use crate::bindings::clocks::{Host, Mode, Ratios};
use crate::sandbox::Guest;
use crate::settings::Grant;
use accelmon_core::catalog::{CLOCK_CORE, CLOCK_MAX, CLOCK_MEMORY};
use accelmon_core::controls::Knob;
use accelmon_core::leases::Lease;
use accelmon_core::{DeviceIndex, Node};
use std::collections::HashMap;
use std::time::Duration;

const READ_PATIENCE: Duration = Duration::from_secs(1);

/// An instance's leases. They end with it, on another thread, since a write to a sick device can hang.
#[derive(Default)]
pub struct ClockLeases(HashMap<u32, Lease>);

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
        let (sandbox, force, mut lease) = (self.sandbox.clone(), self.terms.force, self.clock_leases.0.remove(&device));
        let call = tokio::task::spawn_blocking(move || {
            let (shared, index) = (&sandbox.shared, DeviceIndex(device));
            let mut change = || {
                shared.access.leases.check_allowed()?;
                let level = match mode {
                    Mode::Default | Mode::Query => {
                        lease.take_if(|_| matches!(mode, Mode::Default));
                        return Ok(());
                    }
                    Mode::Profiling => "profile_standard",
                    Mode::MinimumMemory => "profile_min_mclk",
                    Mode::MinimumEngine => "profile_min_sclk",
                    Mode::Peak => "profile_peak",
                };
                let held = match lease.take() {
                    Some(held) => held,
                    None => {
                        let _idle = shared.access.gate.claim(index, force)?;
                        shared.access.leases.take(index, &format!("plugin {}", sandbox.name))?
                    }
                };
                anyhow::Ok(lease.insert(held).set(Knob::PerformanceLevel, level)?)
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
    node.refresh(false, READ_PATIENCE);
    let read = |field| node.device(index)?.latest(field).ok()?.value.number();
    let ratio = |current, domain| Some(read(current)? / read(CLOCK_MAX.of(domain)).filter(|&top| top > 0.0)?);
    Ratios { memory: ratio(CLOCK_MEMORY, "memory"), engine: ratio(CLOCK_CORE, "core") }
}
