//! A card's PCIe link: its speed and width, and the traffic on it.

use super::fast::FastSource;
use super::identity::Uevent;
use super::sensor::Format;
use super::sleep::SleepGuard;
use super::sysfs::{self, Attribute, Probe};
use super::unit::Unit;
use accelmon_core::catalog::*;
use accelmon_core::driver::{Readings, Source};
use accelmon_core::{Absence, FieldId};
use std::path::{Path, PathBuf};
use std::time::Duration;

const TRAFFIC: [FieldId; 3] = [PCIE_THROUGHPUT.of("receive"), PCIE_THROUGHPUT.of("transmit"), PCIE_BANDWIDTH];

pub fn add_link(device: &Path, probe: &Probe, source: &mut FastSource) {
    let port = slot_facing_port(device, probe).unwrap_or_else(|| device.into());
    let lanes = Format::Integer(Unit::LANES);
    source.offer_file(probe, PCIE_SPEED, &port.join("current_link_speed"), Format::LinkSpeed);
    source.offer_file(probe, PCIE_WIDTH, &port.join("current_link_width"), lanes);
    source.offer_fixed_file(probe, PCIE_SPEED_MAX, &port.join("max_link_speed"), Format::LinkSpeed);
    source.offer_fixed_file(probe, PCIE_WIDTH_MAX, &port.join("max_link_width"), lanes);
}

/// Newer GPUs sit behind a switch on the chip. Their own link is then an inner one, which is always at full speed.
fn slot_facing_port(device: &Path, probe: &Probe) -> Option<PathBuf> {
    let device = device.canonicalize().ok()?;
    let is_amd = |port: &&Path| Uevent::read(port, probe).is_ok_and(|uevent| uevent.is_amd);
    device.ancestors().skip(1).take_while(is_amd).nth(1).map(Path::to_owned)
}

/// Slow, because the kernel counts packets for a second at each read.
pub struct Throughput {
    file: Attribute,
    guard: SleepGuard,
}

impl Throughput {
    pub fn open(device: &Path, probe: &Probe) -> Option<Self> {
        Some(Self { file: probe.open(&device.join("pcie_bw"))?, guard: SleepGuard::new(device, probe) })
    }
}

impl Source for Throughput {
    fn fields(&self) -> Vec<FieldId> {
        TRAFFIC.into()
    }

    fn slow_period(&self) -> Option<Duration> {
        Some(Duration::from_secs(10))
    }

    fn read(&mut self, _: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        self.guard.recheck()?;
        let (received, sent) = match sysfs::text(self.file.read(&mut [0; 128]).map_err(sysfs::absence)?) {
            // Older kernels give the file to RDNA cards too, which have no such counters.
            "" => return Err(Absence::Unsupported),
            text => parse_traffic(text).ok_or(Absence::Error)?,
        };
        for (field, bytes) in TRAFFIC.into_iter().zip([received, sent, received + sent]) {
            readings.number(field, Ok(bytes));
        }
        Ok(())
    }
}

/// Bytes received and sent, taking every packet to be of the largest size.
fn parse_traffic(text: &str) -> Option<(f64, f64)> {
    let mut numbers = text.split_ascii_whitespace().map(|number| number.parse::<i64>().ok());
    let mut next = || Unit::COUNT.convert(numbers.next()?? as f64);
    let (received, sent, packet_size) = (next()?, next()?, next()?);
    Some((received * packet_size, sent * packet_size))
}
