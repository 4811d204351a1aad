//! Xid errors from NVML, which come even where the kernel log cannot be read.

use super::Gpu;
use accelmon_core::driver::Readings;
use nvml_wrapper::EventSet;
use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enums::event::XidError;
use std::time::{Duration, Instant};

/// Events are polled no more often than this, so that a fast watch does not pay for a poll at every tick.
const MIN_PERIOD: Duration = Duration::from_millis(100);
const MAX_PER_POLL: usize = 256;

pub struct XidEvents {
    set: EventSet<'static>,
    /// The GPU's address as the kernel's Xid lines give it, which is without the function.
    place: String,
    last_poll: Option<Instant>,
}

impl XidEvents {
    /// `None` where the GPU or the driver has no events.
    pub fn subscribe(gpu: &Gpu) -> Option<Self> {
        let set = gpu.register_events(EventTypes::CRITICAL_XID_ERROR, gpu.nvml().create_event_set().ok()?).ok()?;
        let address = gpu.pci_info().ok().as_ref().and_then(super::survey::address).unwrap_or_default();
        let place = format!("PCI:{:04x}:{:02x}:{:02x}", address.domain, address.bus, address.slot);
        Some(Self { set, place, last_poll: None })
    }

    /// Adds a line for each Xid that is waiting. It never blocks.
    pub fn collect(&mut self, readings: &mut Readings) {
        if self.last_poll.is_some_and(|last_poll| last_poll.elapsed() < MIN_PERIOD) {
            return;
        }
        self.last_poll = Some(Instant::now());
        for event in std::iter::from_fn(|| self.set.wait(0).ok()).take(MAX_PER_POLL) {
            if let Some(XidError::Value(code)) = event.event_data {
                // The line has the kernel's form, so that one rule classes both reports of an Xid.
                readings.lines.push(format!("NVRM: Xid ({}): {code}, reported by NVML", self.place));
            }
        }
    }
}
