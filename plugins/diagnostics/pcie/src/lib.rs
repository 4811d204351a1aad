//! Health check: the PCIe link keeps its width and speed under load, and rarely has to send a packet again.

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::health::{self, Memory};
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, export, smi};

const WINDOW_SECONDS: f64 = 10.0;
const BUSY: f64 = 0.5;
const RESEAT: &str = "reseat the card and its riser or cable";

#[derive(serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Pcie {
    replays_per_minute: u32,
}

impl Default for Pcie {
    fn default() -> Self {
        Self { replays_per_minute: 60 }
    }
}

impl Diagnostic for Pcie {
    fn describe(&mut self) -> Result<Description> {
        Ok(health::every(10.0, "The PCIe link is as good as it has been, with few replays"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let device = run.device();
        if let Some(skip) = health::skip_unless_up(device) {
            return Ok(skip);
        }
        let (mut findings, mut memory) = (Findings::on(device), Memory::of(Some(device))?);
        let is_busy = smi::recent(device, "utilization", WINDOW_SECONDS)
            .is_ok_and(|loads| loads.iter().all(|&load| load >= BUSY));
        for (field, unit, scale, symbol) in
            [("pcie_width", "lanes", 1.0, "lanes"), ("pcie_speed", "transfers_per_second", 1e6, "MT/s")]
        {
            let Some(now) =
                findings.recent(field, WINDOW_SECONDS).and_then(|values| values.into_iter().reduce(f64::max))
            else {
                continue;
            };
            findings.measure(field, now, unit);
            // The slot may allow less than the card, so the link is held to the best that it has shown.
            let (best, degraded) = (memory.best(field, now), format!("{field} degraded"));
            // An idle link slows down to save power, so what was seen under load stands until the link recovers.
            let is_degraded = now < best && (is_busy || memory.get(&degraded) == Some(1.0));
            memory.set(&degraded, is_degraded.into());
            if is_degraded {
                let (now, best) = ((now / scale) as u64, (best / scale) as u64);
                findings
                    .add(Outcome::warn(format!("the link has dropped to {now} {symbol} from {best}")).action(RESEAT));
            }
        }
        memory.save();
        if let Some(counts) = findings.recent("pcie_replays", 60.0) {
            let replays: f64 = counts.windows(2).map(|pair| (pair[1] - pair[0]).max(0.0)).sum();
            findings.measure("replays_per_minute", replays, "");
            if replays > self.replays_per_minute.into() {
                findings.add(
                    Outcome::warn(format!("{} packets were replayed in the last minute", replays as u64))
                        .action(RESEAT),
                );
            }
        }
        Ok(findings.conclude("the link is sound", "the device says nothing of its link"))
    }
}

export!(diagnostic: Pcie);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::Verdict::{Pass, Warn};
    use accelmon_sdk::testing::{FakeDevice, change};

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
    fn replays_count_as_a_rate() {
        for (counts, verdict) in [([9000.0, 9001.0], Pass), ([9000.0, 5.0], Pass), ([0.0, 100.0], Warn)] {
            let device = FakeDevice::new().history("pcie_replays", &counts).install();
            assert_eq!(Pcie::default().run(&Run::on(device)).unwrap().verdict, verdict);
        }
    }
}
