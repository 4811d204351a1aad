//! Opens cards through sysfs, which knows their identity, and adds the library's sources. This runs in the daemon.

use super::driver::{LibraryPart, LibraryUse, RsmiDriver, RsmiSettings, SEARCH_BACKOFF};
use crate::amdgpu::{Amdgpu, SleepGuard};
use crate::ffi::{installed_under, locate};
use accelmon_core::backoff::Backoff;
use accelmon_core::driver::{Card, Driver, Finding, FindingLevel, OpenDevice, Readings, Scan, Source};
use accelmon_core::{Absence, FieldId, Moment, PciAddress, catalog};
use accelmon_worker::Isolated;
use anyhow::{Context, ensure};
use parking_lot::Mutex;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// `[rocm_smi]` in the main config.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RocmSmiSettings {
    pub library: Option<PathBuf>,
    /// Also take KFD's notices of migrations, evictions and processes, of which a busy GPU has thousands a second.
    pub process_events: bool,
}

pub struct RocmSmi {
    sysfs: Amdgpu,
    root: PathBuf,
    settings: RocmSmiSettings,
    library_use: LibraryUse,
    /// It is set once the library's file has been found.
    library: OnceLock<Isolated<RsmiDriver>>,
    file_search: Mutex<FileSearch>,
    has_library_started: AtomicBool,
}

struct FileSearch {
    next_try: Moment,
    backoff: Backoff,
}

impl RocmSmi {
    pub fn new(root: &Path, settings: RocmSmiSettings, library_use: LibraryUse) -> Self {
        Self {
            sysfs: Amdgpu::new(root),
            root: root.into(),
            settings,
            library_use,
            library: OnceLock::new(),
            file_search: Mutex::new(FileSearch { next_try: Moment::DAWN, backoff: SEARCH_BACKOFF }),
            has_library_started: AtomicBool::new(false),
        }
    }

    fn is_library_expected(&self) -> bool {
        self.library_use == LibraryUse::Readings || self.settings.library.is_some()
    }

    fn find_library(&self) -> Option<&Isolated<RsmiDriver>> {
        if let Some(library) = self.library.get() {
            return Some(library);
        }
        // The library reads the real /sys, so under another root it would describe other cards.
        if !self.is_library_expected() && self.root != Path::new("/") {
            return None;
        }
        let mut search = self.file_search.lock();
        if Moment::now() < search.next_try {
            return None;
        }
        search.next_try = Moment::now() + search.backoff.next_delay();
        let installed = || locate("librocm_smi64.so", &installed_under("/opt/rocm", &["lib", "lib64"]));
        let settings = RsmiSettings {
            library: self.settings.library.clone().or_else(installed)?.into(),
            library_use: self.library_use,
            process_events: self.settings.process_events,
            is_expected: self.is_library_expected(),
        };
        Some(self.library.get_or_init(|| Isolated::new(settings)))
    }

    fn library_findings(&self) -> Vec<Finding> {
        let advice = "install ROCm-SMI, set library under [rocm_smi], or use --amd-driver amdgpu";
        match self.find_library() {
            Some(library) => library.scan().findings,
            None if self.is_library_expected() => vec![Finding::problem("there is no librocm_smi64.so", advice)],
            None => Vec::new(),
        }
    }

    /// Has the library take over each field of the card that it can read.
    fn take_over_fields(
        &self,
        card: &mut OpenDevice,
        library: &Isolated<RsmiDriver>,
        address: PciAddress,
    ) -> anyhow::Result<()> {
        let mut unused = open_part(library, LibraryPart::Readings, address)?;
        let readable = unused.as_ref().map(|source| source.fields()).unwrap_or_default();
        let catalog = catalog::hardware_fields();
        let mut names = Vec::new();
        for sysfs in std::mem::take(&mut card.sources) {
            let mut taken = sysfs.fields();
            taken.retain(|field| readable.contains(field));
            if taken.is_empty() {
                card.sources.push(sysfs);
                continue;
            }
            // Each gets a source of its own, so that a slow read that hangs does not hold up the fast ones.
            let own = match unused.take() {
                Some(source) => source,
                None => open_part(library, LibraryPart::Readings, address)?.context("ROCm-SMI no longer reads it")?,
            };
            names.extend(taken.iter().map(|field| catalog[field.index()].name.as_str()));
            let sleep = SleepGuard::at(&self.root, address);
            card.sources.push(Box::new(OverlaidSource { sleep, sysfs, library: own, taken }));
        }
        card.info.attributes.insert("read_by_rocm_smi".into(), names.join(","));
        Ok(())
    }
}

/// `None` if the library has no fields for that part.
fn open_part(
    library: &Isolated<RsmiDriver>,
    part: LibraryPart,
    address: PciAddress,
) -> anyhow::Result<Option<Box<dyn Source>>> {
    let opened = library.open(&part.card(address))?;
    Ok(opened.into_iter().flat_map(|device| device.sources).next())
}

impl Driver for RocmSmi {
    fn scan(&self) -> Scan {
        let mut scan = self.sysfs.scan();
        if scan.cards.is_empty() {
            return scan;
        }
        let findings = self.library_findings();
        let has_started = findings.iter().any(|finding| finding.level == FindingLevel::Ok);
        self.has_library_started.store(has_started, SeqCst);
        scan.findings.extend(findings);
        // Changing the revision has each card opened again once the library has started.
        for card in &mut scan.cards {
            card.revision ^= u64::from(has_started) << 63;
        }
        scan
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let mut devices = self.sysfs.open(card)?;
        let library = self.library.get().filter(|_| self.has_library_started.load(SeqCst));
        let Some((library, address)) = library.zip(card.outline.pci) else {
            ensure!(self.library_use == LibraryUse::ExtrasOnly, "ROCm-SMI does not start; `accelmon doctor` says why");
            return Ok(devices);
        };
        // The library would wake a sleeping card. The sysfs driver has the card opened again when it wakes by itself.
        if SleepGuard::at(&self.root, address).ensure_awake().is_err() {
            return Ok(devices);
        }
        if self.library_use == LibraryUse::Readings {
            self.take_over_fields(&mut devices[0], library, address)?;
        }
        // The card is complete without the extras, so their failure is not the card's.
        if let Ok(Some(source)) = open_part(library, LibraryPart::Extras, address) {
            let sleep = SleepGuard::at(&self.root, address);
            devices[0].sources.push(Box::new(WhileAwake { sleep, source }));
        }
        Ok(devices)
    }

    fn close(&self) {
        if let Some(library) = self.library.get() {
            library.close();
        }
    }
}

/// A sysfs source, some of whose fields the library has taken over.
struct OverlaidSource {
    sleep: SleepGuard,
    sysfs: Box<dyn Source>,
    library: Box<dyn Source>,
    taken: Vec<FieldId>,
}

impl Source for OverlaidSource {
    fn fields(&self) -> Vec<FieldId> {
        self.sysfs.fields()
    }

    fn slow_period(&self) -> Option<Duration> {
        self.sysfs.slow_period()
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        self.sleep.ensure_awake()?;
        let (taken, rest): (Vec<_>, Vec<_>) = wanted.iter().partition(|field| self.taken.contains(field));
        self.sysfs.read(&rest, readings)?;
        readings.values.retain(|(field, _)| !self.taken.contains(field));
        if !taken.is_empty() {
            let mut from_library = Readings::default();
            self.library.read(&taken, &mut from_library)?;
            readings.values.extend(from_library.values);
        }
        Ok(())
    }
}

/// A source of the library's that is not read while the card sleeps.
struct WhileAwake {
    sleep: SleepGuard,
    source: Box<dyn Source>,
}

impl Source for WhileAwake {
    fn fields(&self) -> Vec<FieldId> {
        self.source.fields()
    }

    fn slow_period(&self) -> Option<Duration> {
        self.source.slow_period()
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        self.sleep.ensure_awake()?;
        self.source.read(wanted, readings)
    }
}
