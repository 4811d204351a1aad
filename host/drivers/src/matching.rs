//! Decides which of a runtime's devices is ours. In any doubt, none is.

use accelmon_core::PciAddress;
use accelmon_protocols::compute::ErrorKind::Unavailable;
use accelmon_protocols::compute::{Opening, Result};

#[derive(Clone, Copy)]
pub struct Listed {
    pub uuid: Option<u128>,
    pub address: Option<Address>,
}

#[derive(Clone, Copy)]
pub enum Address {
    Full(PciAddress),
    /// AMD's own query gives no domain, so the domain here is 0.
    WithoutDomain(PciAddress),
}

/// The position of the one that matches, if any does.
pub fn choose(
    runtime: &str,
    listed: &[Listed],
    Opening { device, other_cards, .. }: &Opening,
) -> Result<Option<usize>> {
    let uuid = device.uuid.as_deref().filter(|_| device.vendor == "nvidia").and_then(parse_uuid);
    let local = |address| PciAddress { domain: 0, ..address };
    let mut matches = Vec::new();
    for (position, candidate) in listed.iter().enumerate() {
        let is_ours = match (uuid.zip(candidate.uuid), device.pci.zip(candidate.address)) {
            (Some((ours, theirs)), _) => ours == theirs,
            (None, Some((ours, Address::Full(theirs)))) => ours == theirs,
            (None, Some((ours, Address::WithoutDomain(theirs)))) if local(ours) == theirs => {
                if let Some(twin) = other_cards.iter().find(|&&other| local(other) == theirs) {
                    return Err(Unavailable.because(format!(
                        "this {runtime} runtime omits the PCI domain, so it cannot tell {ours} from {twin}"
                    )));
                }
                true
            }
            _ => false,
        };
        if is_ours {
            // An address stands for a card, and does not say which part of it the runtime means.
            let is_split = device.partition.is_some() || is_partitioned(device);
            Unavailable.unless(!is_split || uuid.and(candidate.uuid).is_some(), || {
                format!("{runtime} gives only a PCI address, which does not tell the partitions of a card apart")
            })?;
            matches.push(position);
        }
    }
    Unavailable.unless(matches.len() < 2, || format!("{} of {runtime}'s devices match this one", matches.len()))?;
    Ok(matches.pop())
}

fn is_partitioned(device: &accelmon_core::DeviceInfo) -> bool {
    device.attributes.get(accelmon_core::device::attribute::COMPUTE_PARTITION).is_some_and(|mode| mode != "SPX")
}

/// Such as `GPU-6e2c0f5a-...` or `MIG-...`.
fn parse_uuid(text: &str) -> Option<u128> {
    let digits = text.split_once('-')?.1.replace('-', "");
    u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use accelmon_core::DeviceInfo;

    fn opening(vendor: &str, address: &str, others: &[&str]) -> Opening {
        let uuid = Some("GPU-00000000-0000-0000-0000-0000000000ab".into());
        let device = DeviceInfo { vendor: vendor.into(), uuid, pci: address.parse().ok(), ..DeviceInfo::default() };
        Opening {
            device,
            other_cards: others.iter().map(|other| other.parse().unwrap()).collect(),
            options: Vec::new(),
        }
    }

    fn at(form: fn(PciAddress) -> Address, address: &str) -> Listed {
        Listed { uuid: None, address: Some(form(address.parse().unwrap())) }
    }

    #[test]
    fn a_uuid_beats_an_address() {
        let listed = [(0xcd, "0:03:00.0"), (0xab, "0:04:00.0")]
            .map(|(uuid, address)| Listed { uuid: Some(uuid), ..at(Address::Full, address) });
        assert_eq!(choose("OpenCL", &listed, &opening("nvidia", "0:03:00.0", &[])), Ok(Some(1)));
        assert_eq!(choose("OpenCL", &listed[..1], &opening("nvidia", "0:03:00.0", &[])), Ok(None));
    }

    #[test]
    fn the_only_device_is_not_ours_for_being_the_only_one() {
        for only in [at(Address::Full, "1:03:00.0"), Listed { uuid: None, address: None }] {
            assert_eq!(choose("OpenCL", &[only], &opening("amd", "0:03:00.0", &[])), Ok(None));
        }
    }

    #[test]
    fn an_address_without_a_domain_serves_only_where_no_other_card_shares_it() {
        let listed = [at(Address::WithoutDomain, "0:03:00.0")];
        assert_eq!(choose("OpenCL", &listed, &opening("amd", "2:03:00.0", &["1:04:00.0"])), Ok(Some(0)));
        let refusal = choose("OpenCL", &listed, &opening("amd", "2:03:00.0", &["1:03:00.0"])).unwrap_err();
        assert!(refusal.message.contains("cannot tell 0002:03:00.0 from 0001:03:00.0"), "{refusal}");
    }

    #[test]
    fn two_matches_or_a_partition_are_refused() {
        let one = at(Address::Full, "0:03:00.0");
        let mut ours = opening("amd", "0:03:00.0", &[]);
        assert!(choose("OpenCL", &[one, one], &ours).unwrap_err().message.contains("2 of OpenCL's devices"));
        ours.device.partition = Some(1);
        assert!(choose("OpenCL", &[one], &ours).unwrap_err().message.contains("partitions"));
    }
}
