//! Whether the links are up, and at their full width.

use super::{ACTION, Check};
use accelmon_sdk::{Outcome, Verdict, smi};

/// A bit for each link that was down when the operator acknowledged it, and has not been up since.
const ACCEPTED: &str = "accepted links";
/// A bit for each link that was down at the last run, if that run reported a link.
const REPORTED: &str = "reported links";

impl Check<'_> {
    pub fn links(&mut self) {
        let mut accepted = self.memory.get(ACCEPTED).unwrap_or(0.0) as u32;
        if self.memory.newly_acknowledged {
            accepted |= self.memory.get(REPORTED).unwrap_or(0.0) as u32;
        }
        // A reboot is the usual repair, so the links must then show that it has worked.
        if self.memory.has_rebooted(ACCEPTED) {
            accepted = 0;
        }
        let mut down = 0_u32;
        let mut readable = 0;
        let mut up = 0;
        let mut never_up = 0;
        for (link, field) in self.survey.links.clone() {
            let Some(state) = self.findings.value(&field) else { continue };
            readable += 1;
            let has_been_up = self.memory.baseline(&field, state) > 0.0;
            if state > 0.0 {
                up += 1;
                accepted &= !(1 << link);
                continue;
            }
            down |= 1 << link;
            if self.survey.device.vendor == "amd" {
                // A port that is not connected has no state at all, so a 0 is a fault from the very start.
                if accepted & 1 << link == 0 {
                    self.xgmi_link_is_down(link, &field);
                }
            } else if has_been_up {
                self.link_is_down(link, &field);
            } else if accepted & 1 << link == 0 {
                never_up += 1;
            }
        }
        self.memory.set(ACCEPTED, accepted.into());
        if readable == 0 {
            return;
        }
        self.findings.measure("links_up", up.into(), "");
        // Boards leave some links unconnected, so only a twin can tell that such a link is missing.
        if never_up > 0
            && let Some(most) = self.survey.expected_links(up).filter(|&most| most > readable - never_up)
        {
            let must_report = self.record_fault(self.training_since.is_some());
            if must_report {
                let reason = format!("{up} of its links are up, and {most} on a device of the same model");
                self.findings.report(self.config.severity.link_down, reason, ACTION);
            }
        }
        self.memory.set(REPORTED, if self.is_failing { down.into() } else { 0.0 });
    }

    fn link_is_down(&mut self, link: u32, field: &str) {
        let may_be_training = self.training_since.is_some_and(|since| !self.has_read(field, 1.0, since));
        if self.record_fault(may_be_training) {
            self.findings.report(self.config.severity.link_down, format!("link {link} is down"), ACTION);
        }
    }

    /// XGMI links are trained before the driver loads. A few samples rule out one that was only saving power.
    fn xgmi_link_is_down(&mut self, link: u32, field: &str) {
        let needed = self.config.xgmi_down_samples as usize;
        let states = smi::recent(self.survey.device.index, field, f64::MAX).unwrap_or_default();
        let down = states.iter().rev().take_while(|&&state| state == 0.0).count();
        if down >= needed {
            self.is_failing = true;
            self.findings.report(self.config.severity.link_down, format!("link {link} is down"), ACTION);
        } else if down == states.len() {
            let reason = format!("link {link} reads as down, and {needed} samples are needed to be sure");
            self.findings.add(Outcome::new(Verdict::Error, reason));
        }
    }

    /// Whether a field has had this value at or after the time `since`.
    pub fn has_read(&self, field: &str, wanted: f64, since: f64) -> bool {
        let series = smi::history(self.survey.device.index, field, f64::MAX);
        series.times.into_iter().zip(series.values).any(|(time, value)| time >= since && value == wanted)
    }

    pub fn width(&mut self) {
        let Some(lanes) = self.findings.value("fabric_width") else { return };
        self.findings.measure("fabric_width", lanes, "lanes");
        let best = self.memory.baseline("fabric_width", lanes);
        // With no lanes at all the links are down, which `links` reports.
        if lanes == 0.0 || lanes >= best {
            return;
        }
        let is_busy = |loads: Vec<f64>| loads.iter().all(|&load| load >= self.config.busy_ratio);
        // XGMI links narrow when idle, to save power. HCCS links do not.
        if self.survey.device.vendor == "huawei" || self.findings.recent("utilization", 10.0).is_some_and(is_busy) {
            let reason = format!("links have {} of {} lanes", lanes as u32, best as u32);
            self.findings.report(self.config.severity.narrow, reason, ACTION);
        }
    }

    /// This also finds a port that has been narrow or down from the start.
    pub fn hccs_status(&mut self) {
        if self.findings.value("fabric_healthy") != Some(0.0) {
            return;
        }
        // A card with no link at all may just have no bridge.
        let is_linked =
            self.survey.links.iter().any(|(_, field)| smi::value(self.survey.device.index, field) == Ok(1.0));
        let may_be_training = self.training_since.is_some_and(|since| !self.has_read("fabric_healthy", 1.0, since));
        if is_linked && self.record_fault(may_be_training) {
            let reason = "the driver holds an HCCS link to be unhealthy";
            self.findings.report(self.config.severity.hccs_unhealthy, reason, ACTION);
        }
    }
}
