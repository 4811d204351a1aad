//! The library by itself, as a driver in a worker. It knows a GPU only by its address, so it lists no cards of its own.

use super::api::{Rsmi, RsmiGpu};
use super::counters::XgmiCounters;
use super::events::KfdEvents;
use super::fields;
use accelmon_core::backoff::Backoff;
use accelmon_core::driver::{Card, Driver, Finding, OpenDevice, Readings, Scan, Source};
use accelmon_core::{Absence, DeviceInfo, FieldId, PciAddress};
use accelmon_worker::{Calls, IsolatedDriver, Reopen, SerialCalls, Timeouts};
use anyhow::Context;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub const SEARCH_BACKOFF: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_secs(3600));
const PART_ATTRIBUTE: &str = "part";
const EXTRAS_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum LibraryUse {
    /// It takes over each field that it can read, and adds the extras.
    Readings,
    /// It adds only KFD's events and the XGMI counters, and only if it can keep off its shared lock.
    ExtrasOnly,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RsmiSettings {
    pub library: OsString,
    pub library_use: LibraryUse,
    pub process_events: bool,
    /// The operator has asked for the library, so its failing is a problem.
    pub is_expected: bool,
}

pub struct RsmiDriver(Arc<LoadedRsmi>);

struct LoadedRsmi {
    rsmi: Rsmi,
    settings: RsmiSettings,
    events: Mutex<KfdEvents>,
    counters: Mutex<XgmiCounters>,
}

impl IsolatedDriver for RsmiDriver {
    type Settings = RsmiSettings;

    const ROLE: &str = "rocm-smi";
    const CALLS: Calls =
        Calls::Serial(SerialCalls { fresh_role: "rocm-smi-apart", slow_role: None, reopen: Reopen::InSharedWorker });
    const TIMEOUTS: Timeouts = Timeouts { start: Duration::from_secs(5), search: SEARCH_BACKOFF, ..Timeouts::DEFAULT };

    fn load(settings: RsmiSettings) -> Result<Self, Finding> {
        let may_share_lock = settings.library_use == LibraryUse::Readings;
        match Rsmi::start(Path::new(&settings.library), may_share_lock) {
            Ok(rsmi) => {
                Ok(Self(Arc::new(LoadedRsmi { rsmi, settings, events: Mutex::default(), counters: Mutex::default() })))
            }
            Err(why) => Err(Self::explain_failure(&settings, why)),
        }
    }

    fn explain_failure(settings: &RsmiSettings, failure: String) -> Finding {
        let message = format!("{} is not used: {failure}", settings.library.display());
        let advice = "a ROCm-SMI from ROCm 7 adds KFD events and XGMI counters; --amd-driver amdgpu needs none";
        if settings.is_expected { Finding::problem(message, advice) } else { Finding::absent(message, advice) }
    }
}

impl Driver for RsmiDriver {
    fn scan(&self) -> Scan {
        let summary = format!("{} is ROCm-SMI {}", self.0.settings.library.display(), self.0.rsmi.version());
        Scan::new(Vec::new(), vec![Finding::ok(summary)])
    }

    /// Opens the part that [`LibraryPart::card`] names. It gives one source, or none if the part has no fields.
    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let address = card.outline.pci.context("it has no PCI address")?;
        let part = card.outline.attributes.get(PART_ATTRIBUTE).context("it names no part")?.parse()?;
        let gpu = self.0.rsmi.gpu(address).context("ROCm-SMI does not list it")?;
        let mut trial = Readings::default();
        match part {
            LibraryPart::Readings => {
                fields::read(gpu, None, &mut trial);
                trial.values.retain(|(_, value)| value.is_ok());
            }
            LibraryPart::Extras => self.0.read_extras(gpu, &mut trial),
        }
        let fields: Vec<_> = trial.values.iter().map(|&(field, _)| field).collect();
        let mut sources: Vec<Box<dyn Source>> = Vec::new();
        if !fields.is_empty() {
            sources.push(Box::new(RsmiSource { library: self.0.clone(), spec: SourceSpec { part, address, fields } }));
        }
        Ok(vec![OpenDevice { info: card.outline.clone(), sources }])
    }

    fn restore(&self, snapshot: &[u8]) -> anyhow::Result<Box<dyn Source>> {
        Ok(Box::new(RsmiSource { library: self.0.clone(), spec: accelmon_worker::decode(snapshot)? }))
    }
}

impl LoadedRsmi {
    fn read_extras(&self, gpu: RsmiGpu, readings: &mut Readings) {
        self.events.lock().collect(gpu, self.settings.process_events, readings);
        self.counters.lock().read(gpu, readings);
    }
}

struct RsmiSource {
    library: Arc<LoadedRsmi>,
    spec: SourceSpec,
}

#[derive(Serialize, Deserialize)]
struct SourceSpec {
    part: LibraryPart,
    address: PciAddress,
    fields: Vec<FieldId>,
}

/// Each part of a GPU is opened by a call of its own, so that a crash in the extras does not cost the readings.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString)]
pub enum LibraryPart {
    Readings,
    /// KFD's events and the XGMI counters. As a slow source, it can neither delay the card nor decide its state.
    Extras,
}

impl LibraryPart {
    /// What to open for this part of the GPU at an address. The key names the GPU in the log.
    pub fn card(self, address: PciAddress) -> Card {
        let attributes = [(PART_ATTRIBUTE.into(), self.to_string())].into();
        let outline = DeviceInfo { pci: Some(address), attributes, ..DeviceInfo::default() };
        Card { key: format!("the GPU at {address}"), revision: 0, outline }
    }
}

impl Source for RsmiSource {
    fn fields(&self) -> Vec<FieldId> {
        self.spec.fields.clone()
    }

    fn slow_period(&self) -> Option<Duration> {
        (self.spec.part == LibraryPart::Extras).then_some(EXTRAS_PERIOD)
    }

    fn read(&mut self, wanted: &[FieldId], readings: &mut Readings) -> Result<(), Absence> {
        match (self.spec.part, self.library.rsmi.gpu(self.spec.address)) {
            (LibraryPart::Readings, Some(gpu)) => fields::read(gpu, Some(wanted), readings),
            (LibraryPart::Readings, None) => {
                wanted.iter().for_each(|&field| readings.number(field, Err(Absence::Error)))
            }
            (LibraryPart::Extras, Some(gpu)) => self.library.read_extras(gpu, readings),
            (LibraryPart::Extras, None) => {}
        }
        Ok(())
    }

    fn snapshot(&self) -> Option<Vec<u8>> {
        Some(accelmon_worker::encode(&self.spec))
    }
}
