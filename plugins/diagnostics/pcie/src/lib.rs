//! Health check: the PCIe link keeps its width and speed under load, and rarely has to send a packet again.

mod config;

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::health::{self, Memory};
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, export, smi};
use config::Pcie;

const RESEAT: &str = "reseat the card and its riser or cable";

/// The link's width, or its speed.
struct Aspect {
    field: &'static str,
    unit: &'static str,
    words: fn(f64) -> String,
}

const ASPECTS: [Aspect; 2] = [
    Aspect { field: "pcie_width", unit: "lanes", words: |lanes| format!("x{}", lanes as u32) },
    Aspect { field: "pcie_speed", unit: "transfers_per_second", words: gigatransfers },
];

impl Diagnostic for Pcie {
    fn describe(&mut self) -> Result<Description> {
        self.validate()?;
        Ok(health::every(10.0, "The PCIe link is as good as it can be, with few replays"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let device = run.device();
        if let Some(skip) = health::skip_unless_up(device) {
            return Ok(skip);
        }
        let mut findings = Findings::on(device);
        let mut memory = Memory::of(Some(device))?;
        for aspect in &ASPECTS {
            self.check_link(aspect, &mut findings, &mut memory);
        }
        self.check_replays(&mut findings, &mut memory);
        memory.save();
        Ok(findings.conclude("the link is sound", "the device says nothing of its link"))
    }
}

impl Pcie {
    fn check_link(&self, aspect: &Aspect, findings: &mut Findings, memory: &mut Memory) {
        let Aspect { field, unit, words } = *aspect;
        let Some(recent) = findings.recent(field, self.load_seconds) else { return };
        let now = recent.into_iter().fold(0.0, f64::max);
        findings.measure(field, now, unit);

        // What a degraded link showed under load, or 0. It stands until the link recovers, however idle the device is.
        let degraded_name = format!("{field} under load");
        let accepted_name = format!("{field} accepted");
        let mut degraded = memory.get(&degraded_name).unwrap_or(0.0);
        if memory.newly_acknowledged && degraded > 0.0 {
            memory.set(&accepted_name, degraded);
            degraded = 0.0;
        }
        let best = memory.baseline(field, now);
        let allowed = findings.value(&format!("{field}_allowed")).unwrap_or(0.0);
        let expected = memory.get(&accepted_name).map_or(allowed, |accepted| accepted.min(allowed));
        if now >= best.max(expected) {
            degraded = 0.0;
        } else {
            let loads = findings.recent("utilization", self.load_seconds);
            let load = loads.and_then(|loads| loads.into_iter().reduce(f64::min)).unwrap_or(0.0);
            let needed_load = if now < best { self.busy_ratio } else { self.full_load_ratio };
            if load >= needed_load {
                degraded = now;
            }
        }
        memory.set(&degraded_name, degraded);
        if degraded > 0.0 {
            let reason = if degraded < best {
                format!("the link has dropped to {} from {}", words(degraded), words(best))
            } else {
                format!(
                    "under load the link has {}, and the card and its slot allow {}",
                    words(degraded),
                    words(allowed)
                )
            };
            findings.report(self.severity.degraded, reason, RESEAT);
        }
    }

    fn check_replays(&self, findings: &mut Findings, memory: &mut Memory) {
        let Some(counts) = findings.recent("pcie_replays", 60.0) else { return };
        let replays = smi::rise(&counts);
        findings.measure("replays_per_minute", replays, "");
        let limit = self.replays_per_minute;
        let is_over = replays > limit.into();
        let peak = memory.peak_while(is_over, "replays", replays) as u64;
        if is_over {
            let reason = format!("up to {peak} packets were replayed in a minute (the limit is {limit})");
            findings.report(self.severity.replays, reason, RESEAT);
        }
    }
}

fn gigatransfers(speed: f64) -> String {
    let tenths = (speed / 1e8).round() as u32;
    match tenths % 10 {
        0 => format!("{} GT/s", tenths / 10),
        tenth => format!("{}.{tenth} GT/s", tenths / 10),
    }
}

export!(diagnostic: Pcie);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::Verdict::{Pass, Warn};
    use accelmon_sdk::testing::{FakeDevice, acknowledge, change};

    #[test]
    fn a_narrow_link_counts_under_load_and_until_it_recovers() {
        let device = FakeDevice::new().install();
        for (lanes, load, verdict) in
            [(16.0, 1.0, Pass), (1.0, 0.0, Pass), (8.0, 1.0, Warn), (1.0, 0.0, Warn), (16.0, 0.0, Pass)]
        {
            change(device, |fake| fake.value("pcie_width", lanes).value("utilization", load));
            assert_eq!(Pcie::default().run(&Run::on(device)).unwrap().verdict, verdict, "{lanes} lanes at {load}");
        }
    }

    #[test]
    fn a_link_that_is_slow_from_the_start_is_held_to_what_its_slot_allows() {
        let run_with = |device, speed, load| {
            change(device, |fake| fake.value("pcie_speed", speed).value("utilization", load));
            Pcie::default().run(&Run::on(device)).unwrap()
        };
        let slot = |speed| FakeDevice::new().value("pcie_speed_max", 32e9).value("pcie_speed_allowed", speed).install();
        assert_eq!(run_with(slot(5e9), 5e9, 1.0).verdict, Pass);
        let device = slot(32e9);
        assert_eq!(run_with(device, 5e9, 0.6).verdict, Pass);
        let reason = "under load the link has 5 GT/s, and the card and its slot allow 32 GT/s";
        assert_eq!(run_with(device, 5e9, 1.0).reason, reason);
        assert_eq!(run_with(device, 2.5e9, 0.0).reason, reason);
        acknowledge(Some(device), 1.0);
        assert_eq!(run_with(device, 2.5e9, 0.0).verdict, Pass);
        assert_eq!(run_with(device, 5e9, 1.0).verdict, Pass);
        assert_eq!(run_with(device, 2.5e9, 1.0).reason, "the link has dropped to 2.5 GT/s from 5 GT/s");
    }

    #[test]
    fn replays_count_as_a_rate() {
        for (counts, verdict) in [([9000.0, 9001.0], Pass), ([9000.0, 5.0], Pass), ([0.0, 100.0], Warn)] {
            let device = FakeDevice::new().history("pcie_replays", &counts).install();
            assert_eq!(Pcie::default().run(&Run::on(device)).unwrap().verdict, verdict);
        }
    }
}
