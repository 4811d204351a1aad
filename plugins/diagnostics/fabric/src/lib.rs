//! Health check: every XGMI or NVLink link that has been up still is, at its full width.

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::health::{self, Memory};
use accelmon_sdk::{Diagnostic, Findings, Outcome, Result, Run, export, smi};

const ACTION: &str = "drain the node and reset the devices; check the bridge or baseboard if it stays so";

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Fabric {
    #[serde(skip)]
    links: Vec<String>,
}

impl Diagnostic for Fabric {
    fn describe(&mut self) -> Result<Description> {
        self.links =
            smi::fields().into_iter().map(|field| field.name).filter(|name| name.starts_with("fabric_up_")).collect();
        Ok(health::every(10.0, "Links between devices are up"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        let device = run.device();
        if let Some(skip) = health::skip_unless_up(device) {
            return Ok(skip);
        }
        let (mut findings, mut memory, mut links_up) = (Findings::on(device), Memory::of(Some(device))?, None);
        for link in &self.links {
            let Some(up) = findings.value(link) else { continue };
            *links_up.get_or_insert(0.0) += up;
            // Boards leave some links unconnected, and those are never up.
            if up < memory.best(link, up) {
                findings.add(
                    Outcome::fail(format!("link {} is down", link.trim_start_matches("fabric_up_"))).action(ACTION),
                );
            }
        }
        links_up.into_iter().for_each(|count| findings.measure("links_up", count, ""));
        if let Some(lanes) = findings.value("fabric_width") {
            findings.measure("fabric_width", lanes, "lanes");
            let best = memory.best("fabric_width", lanes);
            // Links narrow when idle, to save power.
            if lanes < best
                && smi::recent(device, "utilization", 10.0).is_ok_and(|loads| loads.iter().all(|&load| load >= 0.5))
            {
                findings
                    .add(Outcome::warn(format!("links have {} of {} lanes", lanes as u32, best as u32)).action(ACTION));
            }
        }
        memory.save();
        Ok(findings.conclude("no link has gone down", "the device reports no links to others"))
    }
}

export!(diagnostic: Fabric);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::Verdict::{Fail, Pass, Warn};
    use accelmon_sdk::testing::{FakeDevice, acknowledge, change};

    #[test]
    fn a_link_that_was_up_is_missed_until_that_is_acknowledged() {
        let device =
            FakeDevice::new().value("fabric_up_0", 0.0).value("fabric_up_1", 1.0).value("utilization", 1.0).install();
        let mut fabric = Fabric::default();
        fabric.describe().unwrap();
        let mut run_with = |field, value| {
            change(device, |fake| fake.value(field, value));
            fabric.run(&Run::on(device)).unwrap().verdict
        };
        assert_eq!([run_with("fabric_width", 16.0), run_with("fabric_width", 8.0)], [Pass, Warn]);
        assert_eq!(run_with("fabric_up_1", 0.0), Fail);
        acknowledge(Some(device), 1.0);
        assert_eq!(run_with("fabric_up_1", 0.0), Pass);
    }
}
