//! How a chip is addressed, and which kind it is.

use crate::ascend::VENDOR;
use accelmon_core::driver::Card;
use accelmon_core::{DeviceInfo, PciAddress};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct Chip {
    /// The card and the device on it. The second API has only logic ids.
    pub slot: Option<(i32, i32)>,
    pub logic: i32,
    pub pci: Option<PciAddress>,
    pub shares_card: bool,
}

impl Chip {
    pub fn card(self) -> Card {
        let key = match self.slot {
            Some((card, device)) => format!("chip {device} of card {card}"),
            None => format!("chip {}", self.logic),
        };
        Card { key, revision: self.logic as u64, outline: self.outline() }
    }

    /// The reverse of [`Chip::card`]. Listing the chips again would not do, since that hangs if any one of them does.
    pub fn of_card(card: &Card) -> Option<Self> {
        let slot = match card.key.strip_prefix("chip ")?.split_once(" of card ") {
            Some((device, card)) => Some((card.parse().ok()?, device.parse().ok()?)),
            None => None,
        };
        let shares_card = card.outline.chip.is_some();
        Some(Self { slot, logic: card.revision as i32, pci: card.outline.pci, shares_card })
    }

    pub fn outline(self) -> DeviceInfo {
        // Without an address, the logic id is all that tells chips apart.
        let chip = match self.pci {
            Some(_) => self.slot.filter(|_| self.shares_card).map(|(_, device)| device as u32),
            None => Some(self.logic as u32),
        };
        DeviceInfo { vendor: VENDOR.into(), model: "Ascend NPU".into(), pci: self.pci, chip, ..DeviceInfo::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
pub enum Family {
    #[strum(to_string = "310")]
    A310,
    #[strum(to_string = "310P")]
    A310P,
    #[strum(to_string = "910")]
    A910,
    #[strum(to_string = "910B")]
    A910B,
    #[strum(to_string = "910C")]
    A910C,
    #[strum(to_string = "950")]
    A950,
    #[strum(to_string = "unknown")]
    Unknown,
}

impl Family {
    /// A 910C calls itself a 910, and only its board tells.
    pub fn of(name: &str, board: Option<u32>) -> Self {
        let name = name.trim_start_matches("Ascend");
        let begins = |prefix| name.starts_with(prefix);
        let numbered = |prefix| name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_numeric));
        match board {
            _ if begins("310P") || begins("I2") => Self::A310P,
            _ if begins("310") => Self::A310,
            _ if begins("950") => Self::A950,
            Some(0xb0..=0xb4 | 0x81 | 0x83 | 0xd1 | 0xd3) => Self::A910C,
            _ if numbered("910B") || numbered("A2G") => Self::A910B,
            _ if begins("910") => Self::A910,
            _ => Self::Unknown,
        }
    }

    pub fn has_links(self) -> bool {
        !matches!(self, Self::A310 | Self::A310P)
    }
}
