//! The device's links are present, the same from both ends, and at full width.

mod config;

use accelmon_sdk::diagnostic::Description;
use accelmon_sdk::smi::Link;
use accelmon_sdk::{Device, Diagnostic, Findings, Outcome, Result, Run, export, health, smi};
use config::Topology;

const FABRIC_ACTION: &str = "drain the node and reset the devices; check the bridge or baseboard if it stays so";
const SLOT_ACTION: &str = "reseat the card and its riser; if the slot is meant to be narrow, set pcie_lanes";
/// A link that saves power goes to this speed first, and may give up lanes too.
const RESTING_SPEED: f64 = 2.5e9;

impl Diagnostic for Topology {
    fn describe(&mut self) -> Result<Description> {
        self.validate()?;
        Ok(Description::new("Links are present, symmetric and at full width"))
    }

    fn run(&mut self, run: &Run) -> Result<Outcome> {
        if let Some(skip) = health::skip_unless_up(run.device()) {
            return Ok(skip);
        }
        let devices = smi::devices();
        let device = devices.iter().find(|device| device.index == run.device()).ok_or("the device is not listed")?;
        let card = devices.iter().find(|card| Some(card.index) == device.parent).unwrap_or(device);
        if is(card, "virtual_function") {
            return Ok(Outcome::skip("the links of a virtual function are for its host to check"));
        }
        let mut findings = Findings::on(card.index);
        let is_comparable = |other: &&Device| {
            let is_whole = other.parent.is_none() && !is(other, "virtual_function");
            other.index != card.index && is_whole && !is_mig(other) && health::skip_unless_up(other.index).is_none()
        };
        // MIG shuts a GPU's links down, and with them the far ends of those that do not lead to a switch.
        let has_switch = fabric(card).iter().any(|link| link.peer_device.is_none());
        if !is_mig(card) && (has_switch || !devices.iter().any(is_mig)) {
            self.check_fabric(card, &devices.iter().filter(is_comparable).collect::<Vec<_>>(), &mut findings);
        }
        if !is(card, "integrated") {
            self.check_slot(card.index, &mut findings);
        }
        Ok(findings.conclude("no link is missing, one-sided or narrow", "the device says too little of its links"))
    }
}

impl Topology {
    fn check_slot(&self, device: u32, findings: &mut Findings) {
        let full = (self.pcie_lanes.map(f64::from))
            .or_else(|| findings.value("pcie_width_allowed"))
            .or_else(|| findings.value("pcie_width_max"));
        let Some((lanes, full)) = findings.value("pcie_width").zip(full) else { return };
        findings.measure("pcie_width", lanes, "lanes");
        let is_awake = smi::value(device, "pcie_speed").is_ok_and(|speed| speed > RESTING_SPEED);
        if lanes < full && (is_awake || self.is_busy(device)) {
            let reason = format!("the PCIe link has {} of {} lanes", lanes as u32, full as u32);
            findings.report(self.severity.narrow_slot, reason, SLOT_ACTION);
        }
    }

    fn check_fabric(&self, card: &Device, others: &[&Device], findings: &mut Findings) {
        let links = fabric(card);
        let mut fail = |reason: String| findings.report(self.severity.missing_link, reason, FABRIC_ACTION);
        for other in others {
            let peer = other.index;
            let to = |links: &[Link], end| links.iter().find(|link| link.peer_device == Some(end)).cloned();
            match (to(&links, peer), to(&fabric(other), card.index)) {
                (Some(_), None) => fail(format!("device {peer} has no link back")),
                (None, Some(_)) => fail(format!("the link that device {peer} has to it is missing here")),
                (Some(out), Some(back))
                    if out.max_bandwidth.zip(back.max_bandwidth).is_some_and(|(out, back)| out != back) =>
                {
                    fail(format!("the link to device {peer} has another bandwidth in each direction"));
                }
                _ => {}
            }
        }
        // Not every pair in a hive is linked directly, but no member is cut off. Other hives are none of its business.
        let hive = card.attribute("hive");
        if links.is_empty() && hive.is_some() && others.iter().any(|other| other.attribute("hive") == hive) {
            fail("it has no link to the rest of its hive".into());
        }
        let twins = || others.iter().filter(|other| other.model == card.model && other.attribute("hive") == hive);
        // A card with no bridge at all is a choice. One with fewer links than its twins has lost some.
        let up = links_up(card);
        let most = twins().map(|twin| links_up(twin)).max().unwrap_or_default();
        if up > 0 && up < most {
            fail(format!("{up} of its links are up, and {most} on a device of the same model"));
        }
        let width = |device: &Device| smi::value(device.index, "fabric_width").ok().map(|lanes| lanes as u32);
        if let (Some(lanes), Some(full)) = (width(card), twins().filter_map(|twin| width(twin)).max())
            && lanes < full
            && self.is_busy(card.index)
        {
            findings.report(
                self.severity.narrow_link,
                format!("its links have {lanes} of {full} lanes"),
                FABRIC_ACTION,
            );
        }
        if up > 0 || !links.is_empty() {
            findings.measure("fabric_peers", links.len() as f64, "");
        }
    }

    fn is_busy(&self, device: u32) -> bool {
        smi::recent(device, "utilization", 3.0).is_ok_and(|loads| loads.iter().all(|&load| load >= self.busy_ratio))
    }
}

fn fabric(device: &Device) -> Vec<Link> {
    let mut links = smi::links(device.index);
    links.retain(|link| link.kind != "pcie" && link.peer_numa_node.is_none());
    links
}

fn links_up(device: &Device) -> usize {
    let links = smi::fields().into_iter().filter(|field| field.name.starts_with("fabric_up_"));
    links.filter(|link| smi::value(device.index, &link.name) == Ok(1.0)).count()
}

fn is(device: &Device, attribute: &str) -> bool {
    device.attribute(attribute) == Some("true")
}

fn is_mig(device: &Device) -> bool {
    device.attribute("compute_partition") == Some("MIG")
}

export!(diagnostic: Topology);

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_sdk::Verdict::{self, Fail, Pass, Skip, Warn};
    use accelmon_sdk::testing::FakeDevice;

    fn verdict(device: u32) -> Verdict {
        Topology::default().run(&Run::on(device)).unwrap().verdict
    }

    fn member(hive: &str, peers: &[(u32, f64)]) -> FakeDevice {
        let link = |&(peer, bandwidth): &(u32, f64)| Link {
            kind: "xgmi".into(),
            peer_device: Some(peer),
            peer_numa_node: None,
            weight: None,
            min_bandwidth: None,
            max_bandwidth: Some(bandwidth),
        };
        let mut fake = FakeDevice::new();
        fake.device.attributes.push(("hive".into(), hive.into()));
        fake.links = peers.iter().map(link).collect();
        fake
    }

    #[test]
    fn links_must_agree_within_a_hive_and_need_not_cross_hives() {
        let sound = [member("a", &[(1, 50.0)]), member("a", &[(0, 50.0)])];
        let one_sided = [member("b", &[(3, 50.0)]), member("b", &[])];
        let uneven = [member("c", &[(5, 50.0)]), member("c", &[(4, 25.0)])];
        let cut_off = [member("d", &[]), member("d", &[])];
        let devices: Vec<_> =
            [sound, one_sided, uneven, cut_off].into_iter().flatten().map(FakeDevice::install).collect();
        assert_eq!(
            devices.into_iter().map(verdict).collect::<Vec<_>>(),
            [Pass, Pass, Fail, Fail, Fail, Fail, Fail, Fail]
        );
    }

    #[test]
    fn a_device_with_fewer_links_up_than_its_twin_fails() {
        let devices =
            [1.0, 0.0].map(|up| FakeDevice::new().value("fabric_up_0", 1.0).value("fabric_up_1", up).install());
        assert_eq!(devices.map(verdict), [Pass, Fail]);
    }

    #[test]
    fn links_that_mig_has_shut_down_are_not_missed() {
        let mut partitioned = member("a", &[]);
        partitioned.device.attributes.push(("compute_partition".into(), "MIG".into()));
        let devices = [member("a", &[(1, 50.0)]), partitioned].map(FakeDevice::install);
        assert_eq!(devices.map(verdict), [Skip, Skip]);
    }

    #[test]
    fn a_narrow_slot_counts_unless_the_link_is_resting_or_virtual() {
        let narrow = || FakeDevice::new().value("pcie_width", 8.0).value("pcie_width_max", 16.0);
        for (speed, load, expected) in [(16e9, 0.0, Warn), (2.5e9, 0.0, Pass), (2.5e9, 1.0, Warn)] {
            assert_eq!(verdict(narrow().value("pcie_speed", speed).value("utilization", load).install()), expected);
        }
        let mut guest = narrow().value("pcie_speed", 16e9);
        guest.device.attributes.push(("virtual_function".into(), "true".into()));
        assert_eq!(verdict(guest.install()), Skip);
        assert_eq!(Topology { pcie_lanes: Some(8), ..Topology::default() }.run(&Run::on(0)).unwrap().verdict, Pass);
        assert_eq!(verdict(narrow().value("pcie_speed", 16e9).value("pcie_width_allowed", 8.0).install()), Pass);
    }
}
