//! A card's PCIe link: its speed and width, and the traffic on it.

use super::identity::Uevent;
use super::router::Router;
use super::sensor::Format;
use super::sleep::SleepGuard;
use super::sysfs::{self, Attribute, SysfsProbe};
use super::unit::Unit;
use accelmon_core::catalog::*;
use accelmon_core::driver::{Readings, Source};
use accelmon_core::{Absence, FieldId};
use std::path::{Path, PathBuf};
use std::time::Duration;

const LINK_FILES: [(&str, Format, [FieldId; 3]); 2] = [
    ("speed", Format::LinkSpeed, [PCIE_SPEED, PCIE_SPEED_MAX, PCIE_SPEED_ALLOWED]),
    ("width", Format::Integer(Unit::LANES), [PCIE_WIDTH, PCIE_WIDTH_MAX, PCIE_WIDTH_ALLOWED]),
];
const TRAFFIC: [FieldId; 3] = [PCIE_THROUGHPUT.of("receive"), PCIE_THROUGHPUT.of("transmit"), PCIE_BANDWIDTH];

/// The folder whose files state a card's link.
pub struct Port {
    folder: PathBuf,
    /// The port that faces the slot is out of sight, as in a guest, so this link is an inner one that never slows.
    pub is_inner: bool,
}

impl Port {
    /// Newer GPUs sit behind a switch on their package, whose upstream port is the one that faces the slot.
    pub fn find(device: &Path, probe: &SysfsProbe) -> Self {
        let device = device.canonicalize().unwrap_or_else(|_| device.into());
        let is_instinct = Uevent::read(&device, probe).is_ok_and(|uevent| uevent.is_instinct());
        // AMD's CPU vendor id marks an on-package switch only above an Instinct. Elsewhere it is a CPU or a chipset.
        let is_own = |port: &&Path| {
            Uevent::read(port, probe).is_ok_and(|uevent| uevent.is_amd || (is_instinct && uevent.has_cpu_vendor_id))
        };
        match device.ancestors().skip(1).take_while(is_own).nth(1) {
            Some(upstream) => Self { folder: upstream.into(), is_inner: false },
            None => Self { folder: device, is_inner: is_instinct },
        }
    }

    pub fn offer(&self, probe: &SysfsProbe, source: &mut Router) {
        for (name, format, [current, max, allowed]) in LINK_FILES {
            let max_file = format!("max_link_{name}");
            source.offer_file(probe, current, &self.folder.join(format!("current_link_{name}")), format);
            source.offer_fixed_file(probe, max, &self.folder.join(&max_file), format);
            let max_of = |port: &Path| format.parse(probe.text_if_awake(&port.join(&max_file))?.as_bytes()).ok();
            let slot = self.folder.parent().filter(|_| !self.is_inner).and_then(max_of);
            if let Some((slot, card)) = slot.zip(max_of(&self.folder)) {
                source.offer_constant(allowed, slot.min(card));
            }
        }
    }
}

/// This source is slow, because the kernel counts packets for a second at each read.
pub struct Throughput {
    file: Attribute,
    guard: SleepGuard,
}

impl Throughput {
    pub fn open(device: &Path, probe: &SysfsProbe) -> Option<Self> {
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
    let received = next()?;
    let sent = next()?;
    let packet_size = next()?;
    Some((received * packet_size, sent * packet_size))
}
