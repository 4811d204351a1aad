//! Ties a line of the kernel log to the devices that it is about.

use crate::pci_bus::PciBus;
use accelmon_core::health::LineSubject;
use accelmon_core::{DeviceState, Node, PciAddress};
use std::collections::{BTreeMap, HashMap, HashSet};

/// Where each address leads, as the node is now. It is made for one batch of lines.
pub struct DeviceLocator {
    by_address: HashMap<PciAddress, LineSubject>,
    cards: HashSet<PciAddress>,
}

impl DeviceLocator {
    pub fn new(node: &Node, bus: &PciBus) -> Self {
        let mut chips: BTreeMap<PciAddress, BTreeMap<Option<u32>, String>> = BTreeMap::new();
        let devices = node.devices();
        let mut physical: Vec<_> = devices.iter().filter(|device| device.identity().parent.is_none()).collect();
        // A replaced card leaves its predecessor listed at the same address, and the later entry wins.
        physical.sort_by_cached_key(|device| device.lock().state != DeviceState::Lost);
        for identity in physical.iter().map(|device| device.identity()) {
            if let Some(address) = identity.info.pci {
                chips.entry(address).or_default().insert(identity.info.chip, identity.id.clone());
            }
        }
        let mut by_address: HashMap<PciAddress, LineSubject> = HashMap::new();
        let mut cards = HashSet::new();
        for (address, bridges) in bus.paths(chips.keys().copied()) {
            cards.insert(address);
            for step in bridges.into_iter().chain([address]) {
                let place = by_address.entry(step).or_default();
                match chips.get(&address) {
                    Some(ids) => place.device_ids.extend(ids.values().cloned()),
                    None => place.has_unlisted = true,
                }
            }
        }
        Self { by_address, cards }
    }

    /// A driver puts its device's address before any text that a user could choose, so only the first one counts.
    pub fn place(&self, text: &str) -> LineSubject {
        let Some(address) = first_address(text) else { return LineSubject::default() };
        // A card's audio or USB function shares the card's link, whereas a bridge's functions are separate ports.
        let card = PciAddress { function: 0, ..address };
        let known = self.by_address.get(if self.cards.contains(&card) && !self.cards.contains(&address) {
            &card
        } else {
            &address
        });
        LineSubject { address: Some(address), ..known.cloned().unwrap_or_default() }
    }
}

/// NVIDIA's driver leaves out the function.
pub fn first_address(text: &str) -> Option<PciAddress> {
    let words = text.split(|letter: char| !letter.is_ascii_hexdigit() && letter != ':' && letter != '.');
    words.map(|word| word.trim_matches([':', '.'])).find_map(|word| {
        let (slot, function) = word.split_once('.').unwrap_or((word, "0"));
        let mut lengths = slot.split(':').map(str::len);
        let is_address = matches!([(); 4].map(|()| lengths.next()), [Some(4..=8), Some(2), Some(2), None]);
        is_address.then(|| format!("{slot}.{function}").parse().ok()).flatten()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_address_is_found_in_each_drivers_form() {
        for (line, expected) in [
            ("amdgpu 0000:0c:00.0: amdgpu: for process 0000:0d:00.0", Some("0000:0c:00.0")),
            ("amdgpu: probe of 0001:C3:00.0 failed with error -12", Some("0001:c3:00.0")),
            ("NVRM: Xid (PCI:0000:3b:00 GPU-I:05): 31, Ch 8", Some("0000:3b:00.0")),
            ("NVRM: The NVIDIA GPU 0000:b1:00.0\\x0aNVRM: (PCI ID: 10de:26b5)", Some("0000:b1:00.0")),
            ("pcieport 10000:00:03.1: DPC: containment event", Some("10000:00:03.1")),
            ("eth0: address 00:11:22:33:44:55 at 13:13:04", None),
        ] {
            assert_eq!(first_address(line).map(|address| address.to_string()).as_deref(), expected, "{line}");
        }
    }
}
