//! Copies to, within and from the device arrive whole, and as fast as the link should carry them.

use accelmon_sdk::compute::{self, Pattern, Place, Session};
use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::{Diagnostic, Outcome, Result, Run, export, smi};
use std::time::Instant;

const COPY_BYTES: u64 = 256 << 20;
/// Long enough for the link to wake, and to be sampled awake.
const SECONDS: f64 = 2.0;
const LONG_SECONDS: f64 = 30.0;
const LEGS: [(&str, &str); 3] = [("to", "host_to_device"), ("within", "device_to_device"), ("from", "device_to_host")];

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SdmaQueue {
    min_link_percent: u8,
}

impl Default for SdmaQueue {
    /// A sound link gives about 80%, and half of that where two devices under test share a switch.
    fn default() -> Self {
        Self { min_link_percent: 25 }
    }
}

impl Diagnostic for SdmaQueue {
    fn describe(&mut self) -> Result<Description> {
        if self.min_link_percent > 100 {
            return Err("[config]: min_link_percent must be from 0 to 100".into());
        }
        Ok(compute::describe(2, 90.0, "Copies to, from and within the device verify, at the link's speed"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        Ok(compute::test(run, |session| self.copy_around(session, run)))
    }
}

impl SdmaQueue {
    fn copy_around(&self, session: &Session, run: &Run) -> compute::Result<Outcome> {
        let limits = session.describe();
        let bytes = COPY_BYTES.min(limits.largest_buffer).min(limits.host_memory.min(limits.device_memory) / 4);
        let allocate = |place| compute::allocate_pieces(session, place, bytes, bytes).map(|pieces| pieces[0].1);
        let stops =
            [allocate(Place::Host)?, allocate(Place::Device)?, allocate(Place::Device)?, allocate(Place::Host)?];
        let began = Instant::now();
        let seconds = run.duration(SECONDS, SECONDS, LONG_SECONDS);
        let mut best = [0.0_f64; 3];
        loop {
            let pattern = Pattern::random();
            session.write_pattern(stops[0], pattern)?;
            for (leg, (direction, _)) in LEGS.iter().enumerate() {
                let took = session.copy(stops[leg], stops[leg + 1].buffer, 0)?;
                best[leg] = best[leg].max(stops[leg].length as f64 / took.max(1e-9));
                if let Some(damage) = session.check_pattern(stops[leg + 1], pattern, false)?.damage() {
                    let reason = format!("a copy {direction} the device has {damage}");
                    return Ok(compute::hardware_fault(reason, "drain the device; if vram passes, suspect the link"));
                }
            }
            let done = began.elapsed().as_secs_f64() / seconds;
            if done >= 1.0 {
                break;
            }
            run.progress(done, "copying");
        }
        let mut outcome = self.judge(best[0].min(best[2]), link_rate(run.device()).filter(|_| !limits.integrated));
        for ((_, name), rate) in LEGS.iter().zip(best) {
            outcome = outcome.measured(name, rate, "bytes_per_second");
        }
        Ok(outcome)
    }

    fn judge(&self, rate: f64, link: Option<f64>) -> Outcome {
        let copies = format!("copies verify, at {:.1} GB/s in the slower direction", rate / 1e9);
        let Some(link) = link else { return Outcome::pass(copies) };
        let percent = 100.0 * rate / link;
        let reason = format!("{copies}: {percent:.0}% of the link's {:.1} GB/s", link / 1e9);
        let outcome = if percent < self.min_link_percent.into() {
            Outcome::warn(reason).action("test it alone; then check its riser, the IOMMU, and what shares its switch")
        } else {
            Outcome::pass(reason)
        };
        outcome.measured("link", link, "bytes_per_second")
    }
}

/// What the PCIe link carries each way, as it was during the copies.
fn link_rate(device: u32) -> Option<f64> {
    let highest = |field| smi::recent(device, field, SECONDS).ok()?.into_iter().reduce(f64::max);
    let speed = highest("pcie_speed")?;
    let lanes = highest("pcie_width")?;
    let payload = if speed < 8e9 { 8.0 / 10.0 } else { 128.0 / 130.0 };
    Some(speed * lanes * payload / 8.0).filter(|&rate| rate > 0.0)
}

export!(diagnostic: SdmaQueue);
