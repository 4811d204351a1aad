//! Opens cards through sysfs, which knows their identity, and adds what the library is to give.

use super::source::{Access, Extras, Overlay};
use super::{Question, ROLES, Settings};
use crate::amdgpu::{Amdgpu, SleepGuard};
use crate::vendor::{Switchboard, installed_under, locate};
use accelmon_core::backoff::Backoff;
use accelmon_core::driver::{Card, Driver, Finding, OpenDevice, Readings, Scan, Source};
use accelmon_core::{Moment, PciAddress, catalog};
use anyhow::anyhow;
use parking_lot::Mutex;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const START_DEADLINE: Duration = Duration::from_secs(5);
const RETRY: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_secs(3600));

pub struct RocmSmi {
    sysfs: Amdgpu,
    root: PathBuf,
    settings: Settings,
    gives_readings: bool,
    trial: Mutex<Trial>,
}

/// How starting the library went, and when to try again.
struct Trial {
    switchboard: Option<Arc<Switchboard>>,
    finding: Option<Finding>,
    due: Moment,
    backoff: Backoff,
}

impl RocmSmi {
    /// Without `gives_readings`, the library adds only events and counters, and only if it can keep off its lock.
    pub fn new(root: &Path, settings: Settings, gives_readings: bool) -> Self {
        let trial = Mutex::new(Trial { switchboard: None, finding: None, due: Moment::DAWN, backoff: RETRY });
        Self { sysfs: Amdgpu::new(root), root: root.into(), settings, gives_readings, trial }
    }

    fn start(&self, trial: &mut Trial) -> Option<Finding> {
        // The library reads the real /sys, so under another root it would describe other cards.
        let is_expected = self.gives_readings || self.settings.library.is_some();
        if !is_expected && self.root != Path::new("/") {
            return None;
        }
        let installed = || locate("librocm_smi64.so", &installed_under("/opt/rocm", &["lib", "lib64"]));
        let Some(library) = self.settings.library.clone().or_else(installed) else {
            let advice = "install ROCm-SMI, set library under [rocm_smi], or use --amd-driver amdgpu";
            return is_expected.then(|| Finding::problem("there is no librocm_smi64.so", advice));
        };
        let switchboard = Switchboard::new(ROLES, &library, START_DEADLINE);
        let started = switchboard.ask_apart(&Question::Start { may_share_lock: self.gives_readings });
        Some(match started.and_then(|started: Result<String, String>| started.map_err(|why| anyhow!(why))) {
            Ok(version) => {
                trial.switchboard = Some(switchboard);
                Finding::ok(format!("{} is ROCm-SMI {version}", library.display()))
            }
            Err(error) => {
                let message = format!("{} is not used: {error:#}", library.display());
                let advice = "a ROCm-SMI from ROCm 7 adds KFD events and XGMI counters; --amd-driver amdgpu needs none";
                if is_expected { Finding::problem(message, advice) } else { Finding::absent(message, advice) }
            }
        })
    }

    fn access(&self, switchboard: &Arc<Switchboard>, gpu: PciAddress) -> Access {
        Access { switchboard: switchboard.clone(), gpu, sleep: SleepGuard::at(&self.root, gpu) }
    }

    /// The library takes over each field that it can read.
    fn overlay(&self, card: &mut OpenDevice, switchboard: &Arc<Switchboard>, gpu: PciAddress) -> anyhow::Result<()> {
        let trial: Readings = switchboard.ask(&Question::Read(gpu, None))?;
        anyhow::ensure!(!trial.values.is_empty(), "ROCm-SMI does not list it");
        let catalog = catalog::hardware_fields();
        let mut names = Vec::new();
        let overlay = |sysfs: Box<dyn Source>| -> Box<dyn Source> {
            let mut taken = sysfs.fields();
            taken.retain(|field| trial.values.iter().any(|(read, value)| read == field && value.is_ok()));
            names.extend(taken.iter().map(|field| catalog[field.index()].name.as_str()));
            if taken.is_empty() {
                sysfs
            } else {
                Box::new(Overlay { access: self.access(switchboard, gpu), sysfs, taken })
            }
        };
        card.sources = std::mem::take(&mut card.sources).into_iter().map(overlay).collect();
        card.info.attributes.insert("read_by_rocm_smi".into(), names.join(","));
        Ok(())
    }

    fn extras(&self, access: Access) -> Option<Box<dyn Source>> {
        let process_events = self.settings.process_events;
        let trial: Readings = access.switchboard.ask(&Question::Extras { gpu: access.gpu, process_events }).ok()?;
        let fields: Vec<_> = trial.values.iter().map(|&(field, _)| field).collect();
        if fields.is_empty() && !self.gives_readings {
            // A node that gains nothing from the library keeps no worker.
            access.switchboard.hang_up();
        }
        if fields.is_empty() { None } else { Some(Box::new(Extras { access, process_events, fields })) }
    }
}

impl Driver for RocmSmi {
    fn scan(&self) -> Scan {
        let mut scan = self.sysfs.scan();
        let mut trial = self.trial.lock();
        if !scan.cards.is_empty() && trial.switchboard.is_none() && Moment::now() >= trial.due {
            trial.finding = self.start(&mut trial);
            trial.due = Moment::now() + trial.backoff.next_delay();
        }
        // Cards are opened again once the library has started.
        scan.cards.iter_mut().for_each(|card| card.revision ^= u64::from(trial.switchboard.is_some()) << 63);
        scan.findings.extend(trial.finding.clone());
        scan
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let mut devices = self.sysfs.open(card)?;
        let switchboard = self.trial.lock().switchboard.clone();
        let Some((switchboard, gpu)) = switchboard.zip(card.outline.pci) else {
            anyhow::ensure!(!self.gives_readings, "ROCm-SMI does not start; `accelmon doctor` says why");
            return Ok(devices);
        };
        let mut access = self.access(&switchboard, gpu);
        // The sysfs driver has a sleeping card opened again when it wakes.
        if access.sleep.ensure_awake().is_ok() {
            if self.gives_readings {
                self.overlay(&mut devices[0], &switchboard, gpu)?;
            }
            devices[0].sources.extend(self.extras(access));
        }
        Ok(devices)
    }

    fn close(&self) {
        self.trial.lock().switchboard.iter().for_each(|switchboard| switchboard.close());
    }
}
