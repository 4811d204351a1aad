//! What the rest of the node says of the links that a device should have.

use accelmon_sdk::smi::{self, Absence};
use accelmon_sdk::{Device, Result, health};

/// A device has at most this many links, in the fields `fabric_up_0` and on.
const MAX_LINKS: u32 = 18;

pub struct LinkSurvey {
    pub device: Device,
    /// Each link that it has: its number, and its field.
    pub links: Vec<(u32, String)>,
    /// The whole devices of the same model that are up.
    pub twins: Vec<Device>,
}

impl LinkSurvey {
    pub fn around(index: u32) -> Result<Self> {
        let device = smi::describe_device(index).ok_or("the device is not listed")?;
        let links: Vec<_> = links_of(index).collect();
        let is_twin = |other: &Device| {
            let is_alike = other.parent.is_none() && other.model == device.model;
            other.index != index && is_alike && health::skip_unless_up(other.index).is_none()
        };
        // AMD says which links are connected, so there a twin has nothing to add.
        let twins = if links.is_empty() || device.vendor == "amd" {
            Vec::new()
        } else {
            smi::devices().into_iter().filter(is_twin).collect()
        };
        Ok(Self { device, links, twins })
    }

    pub fn time_of_readings(&self) -> Option<f64> {
        let fields = self.links.iter().map(|(_, field)| field.as_str()).chain(["fabric_state"]);
        fields.filter_map(|field| smi::latest(self.device.index, field).ok()).map(|sample| sample.time).next()
    }

    /// The reason to skip the check, if MIG has shut the links down at either end.
    pub fn cut_by_mig(&self) -> Option<&'static str> {
        if is_mig(&self.device) {
            Some("MIG is on, which shuts the links down")
        } else if self.twins.iter().any(is_mig) && !self.has_switch() {
            Some("MIG is on in another GPU, which shuts the links to it down")
        } else {
            None
        }
    }

    /// The most links that are up on a twin, if this device should have as many.
    pub fn expected_links(&self, up: u32) -> Option<u32> {
        let counts: Vec<_> = self.twins.iter().map(links_up).filter(|&count| count > 0).collect();
        let most = counts.iter().copied().max().filter(|&most| most > up)?;
        // A site may bridge some PCIe cards in pairs and leave others alone, so fewer links than a twin is a fault only
        // if pairs cannot explain it.
        let cannot_be_pairs = match up {
            0 => counts.len() % 2 == 1,
            _ => self.device.vendor == "huawei" || peers(&self.device).len() > 1,
        };
        (cannot_be_pairs || self.has_switch()).then_some(most)
    }

    /// A GPU lists only the links that were up when it was opened, so its twins' count too.
    fn has_switch(&self) -> bool {
        let is_on_switch =
            |device: &Device| smi::value(device.index, "fabric_state").is_ok() || peers(device).contains(&None);
        is_on_switch(&self.device) || self.twins.iter().any(is_on_switch)
    }
}

fn links_of(device: u32) -> impl Iterator<Item = (u32, String)> {
    let links = (0..MAX_LINKS).map(|link| (link, format!("fabric_up_{link}")));
    links.filter(move |(_, field)| smi::value(device, field) != Err(Absence::Unsupported))
}

fn links_up(device: &Device) -> u32 {
    links_of(device.index).filter(|(_, field)| smi::value(device.index, field) == Ok(1.0)).count() as u32
}

/// The far end of each NVLink connection. A switch is `None`.
fn peers(device: &Device) -> Vec<Option<u32>> {
    smi::links(device.index).into_iter().filter(|link| link.kind == "nvlink").map(|link| link.peer_device).collect()
}

/// The driver stops giving the links' states as soon as MIG is on, and the attribute follows at its next scan.
fn is_mig(device: &Device) -> bool {
    device.attribute("compute_partition") == Some("MIG")
        || (!peers(device).is_empty() && links_of(device.index).next().is_none())
}
