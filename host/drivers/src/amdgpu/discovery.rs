//! Finds the cards that amdgpu drives, and decides when each must be opened again.

use super::identity::{self, PARTITION_MODES, Uevent};
use super::models::Models;
use super::sysfs::{self, SysfsProbe};
use super::topology::{self, Topology};
use super::unbound::Unbound;
use super::{hwmon, sleep};
use accelmon_core::driver::{Card, Finding, Scan};
use accelmon_core::{DeviceInfo, PciAddress};
use anyhow::{Context, bail};
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Where a card is, and what a scan knows of it.
#[derive(Clone)]
pub struct CardLocation {
    pub root: PathBuf,
    pub device: PathBuf,
    pub address: PciAddress,
    pub device_id: u16,
    pub outline: DeviceInfo,
    /// Its firmware has answered since the driver took the card, so the card is not one that lacks sensors.
    pub has_answered: bool,
}

#[derive(Clone)]
struct KnownCard {
    location: CardLocation,
    revision: u64,
    binding: DriverBinding,
    partition_modes: [Option<String>; 2],
    retry: ReopenSchedule,
}

/// Paces the reopening of a card that was asleep or resetting, so that one which always refuses costs little.
#[derive(Clone, Copy, Default)]
struct ReopenSchedule {
    is_needed: bool,
    scans: u32,
}

impl ReopenSchedule {
    /// Counts a scan that found the card awake. The 1st, 2nd, 4th and so on try again, then every 64th.
    fn is_due(&mut self) -> bool {
        self.scans = if self.is_needed { self.scans.wrapping_add(1) } else { 0 };
        self.is_needed && (self.scans.is_power_of_two() || self.scans.is_multiple_of(64))
    }
}

/// Differs once the driver has let go of a card and taken it again.
#[derive(Clone, PartialEq)]
struct DriverBinding {
    /// Each folder that the driver makes, with its inode: names are used again, and sysfs inodes are not.
    folders: [Option<(PathBuf, u64)>; 2],
    /// It moves on when any card or partition comes or goes, which changes the links of the others.
    topology_generation: Option<u64>,
}

pub struct Discovery {
    root: PathBuf,
    cards: BTreeMap<String, KnownCard>,
    last_revision: u64,
    /// Read by the first `locate` after a scan.
    topology: Option<Arc<Topology>>,
    models: Models,
    unbound: Unbound,
}

impl Discovery {
    pub fn new(root: &Path) -> Self {
        let models = Models::new(root);
        let unbound = Unbound::default();
        Self { root: root.into(), cards: BTreeMap::new(), last_revision: 0, topology: None, models, unbound }
    }

    pub fn scan(&mut self) -> Scan {
        self.topology = None;
        let mut findings = Vec::new();
        match self.find_cards(&mut findings) {
            Ok(cards) => self.cards = cards,
            // A failed scan is no evidence that the cards are gone, so they stay listed.
            Err(error) => findings.push(Finding::problem(
                format!("cannot look for AMD GPUs: {error:#}"),
                "let this user read /sys, and give it enough open files",
            )),
        }
        findings.extend(self.unbound.findings(&self.root, |address| self.cards.contains_key(address)));
        if !self.cards.is_empty() {
            findings.splice(0..0, self.summary());
        } else if findings.is_empty() {
            findings.push(Finding::absent("no GPU is bound to amdgpu", "nothing, unless `lspci -d 1002:` lists one"));
        }
        let cards = self.cards.iter().map(|(key, known)| Card {
            key: key.clone(),
            revision: known.revision,
            outline: known.location.outline.clone(),
        });
        Scan::new(cards.collect(), findings)
    }

    pub fn locate(&mut self, key: &str) -> anyhow::Result<(CardLocation, Arc<Topology>)> {
        let location = self.cards.get(key).context("the last scan did not find it")?.location.clone();
        let topology = match self.topology.take() {
            Some(topology) => topology,
            None => Arc::new(Topology::read(&self.root, |address| self.cards.contains_key(&address.to_string()))?),
        };
        self.topology = Some(topology.clone());
        Ok((location, topology))
    }

    pub fn reopen_when_awake(&mut self, key: &str) {
        if let Some(known) = self.cards.get_mut(key) {
            known.retry.is_needed = true;
        }
    }

    pub fn note_answer(&mut self, key: &str) {
        if let Some(known) = self.cards.get_mut(key) {
            known.location.has_answered = true;
        }
    }

    fn find_cards(&mut self, findings: &mut Vec<Finding>) -> anyhow::Result<BTreeMap<String, KnownCard>> {
        let drm = self.root.join("sys/class/drm");
        let mut cards = BTreeMap::new();
        let names = match sysfs::list(&drm) {
            Ok(names) => names,
            Err(Errno::NOENT | Errno::NOTDIR) => {
                findings.push(Finding::absent(
                    format!("there is no {}, so no GPU driver is loaded or sysfs is not mounted", drm.display()),
                    "if this node has an AMD GPU, run `modprobe amdgpu`; in a container, mount the host's /sys",
                ));
                return Ok(cards);
            }
            Err(errno) => bail!("cannot list {}: {errno}", drm.display()),
        };
        let generation_probe = SysfsProbe::default();
        let generation = generation_probe.number(&self.root.join(topology::FOLDER).join("generation_id"));
        generation_probe.check()?;
        // Connectors, such as card1-DP-1, are listed beside the cards.
        for name in names.iter().filter(|name| name.strip_prefix("card").is_some_and(|n| n.parse::<u32>().is_ok())) {
            let card = drm.join(name);
            let probe = SysfsProbe::default();
            match Uevent::read(&card.join("device"), &probe) {
                Ok(uevent @ Uevent { address: Some(address), .. }) if uevent.is_bound_to_amdgpu() => {
                    cards.insert(address.to_string(), self.examine(&card, address, &uevent, generation, &probe));
                }
                Err(errno @ (Errno::ACCESS | Errno::PERM)) => findings.push(Finding::problem(
                    format!("cannot read {}: {errno}", card.join("device/uevent").display()),
                    "let this user read /sys; a security profile or a container may be masking it",
                )),
                _ => {}
            }
            probe.check()?;
        }
        Ok(cards)
    }

    fn examine(
        &mut self,
        card: &Path,
        address: PciAddress,
        uevent: &Uevent,
        generation: Option<u64>,
        probe: &SysfsProbe,
    ) -> KnownCard {
        let device = card.join("device");
        let with_inode = |folder: PathBuf| folder.metadata().ok().map(|metadata| (folder, metadata.ino()));
        let folders = [Some(card.to_owned()), hwmon::folder(&device, probe)].map(|folder| folder.and_then(with_inode));
        let binding = DriverBinding { folders, topology_generation: generation };
        if sleep::is_asleep(&device, probe) {
            probe.assume_asleep();
        }
        let partition_modes = PARTITION_MODES.map(|(file, _)| probe.text_if_awake(&device.join(file)));
        let before = self.cards.get(&address.to_string()).filter(|known| known.binding == binding);
        let mut retry = before.map(|known| known.retry).unwrap_or_default();
        if let Some(known) = before
            && (probe.is_incomplete() || (!retry.is_due() && known.partition_modes == partition_modes))
        {
            return KnownCard { retry, ..known.clone() };
        }
        let mut outline = identity::outline(&device, uevent, &mut self.models, probe);
        // A card that is resetting refuses to state its id, so it keeps the one that it had.
        outline.uuid = outline.uuid.or_else(|| before?.location.outline.uuid.clone());
        let has_answered = (self.cards.get(&address.to_string()))
            .is_some_and(|known| known.binding.folders == binding.folders && known.location.has_answered);
        self.last_revision += 1;
        let location = CardLocation {
            root: self.root.clone(),
            device,
            address,
            device_id: uevent.device_id,
            outline,
            has_answered,
        };
        retry.is_needed = probe.is_incomplete();
        KnownCard { location, revision: self.last_revision, binding, partition_modes, retry }
    }

    fn summary(&self) -> Vec<Finding> {
        let plural = if self.cards.len() == 1 { "" } else { "s" };
        let mut findings = vec![Finding::ok(format!("{} GPU{plural} bound to amdgpu", self.cards.len()))];
        if !self.root.join(topology::FOLDER).exists() {
            findings.push(Finding::absent(
                "there is no KFD topology, so links, partitions and compute units are unknown",
                "use a kernel with CONFIG_HSA_AMD; in a container, mount the host's /sys",
            ));
        }
        findings
    }
}
