//! Loads NVML, and turns the GPUs that a survey saw into cards and devices.

use super::survey::Survey;
use super::{describe, fields, findings, source};
use accelmon_core::driver::{Card, Driver, Finding, OpenDevice, Scan};
use anyhow::Context;
use nvml_wrapper::Nvml;
use std::ffi::{OsStr, OsString};
use std::sync::{Arc, OnceLock};

const DEFAULT_LIBRARY: &str = "libnvidia-ml.so.1";

pub struct NvmlDriver {
    library: Option<OsString>,
    /// Tried once: a worker that finds nothing is ended, and the next one tries again.
    nvml: OnceLock<Result<&'static Nvml, Finding>>,
    survey: Arc<Survey>,
}

impl NvmlDriver {
    pub fn new(library: Option<OsString>) -> Self {
        Self { library, nvml: OnceLock::new(), survey: Arc::default() }
    }

    fn load(&self) -> Result<&'static Nvml, Finding> {
        match Nvml::builder().lib_path(self.library.as_deref().unwrap_or(OsStr::new(DEFAULT_LIBRARY))).init() {
            // Never shut down, since a thread may be stuck inside it.
            Ok(nvml) => Ok(Box::leak(Box::new(nvml))),
            Err(error) => Err(findings::of_library(&error, self.library.is_some())),
        }
    }

    fn try_scan(&self) -> Result<Scan, Finding> {
        let nvml = self.nvml.get_or_init(|| self.load()).clone()?;
        let count = nvml.device_count().map_err(|error| findings::of_library(&error, self.library.is_some()))?;
        let summary = findings::summary(nvml, count);
        self.survey.run(nvml, count);
        let cards = self.survey.sightings().iter().map(|sighting| sighting.card.clone()).collect();
        Ok(Scan { cards, findings: [summary].into_iter().chain(self.survey.problems()).collect() })
    }
}

impl Driver for NvmlDriver {
    fn scan(&self) -> Scan {
        self.try_scan().unwrap_or_else(|finding| Scan { cards: Vec::new(), findings: vec![finding] })
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let sighting = self.survey.sightings().into_iter().find(|sighting| sighting.card.key == card.key);
        let sighting = sighting.context("NVML no longer lists it")?;
        let sources = source::open(&sighting.gpu, fields::of_gpu(&sighting.gpu), None)?;
        let mut devices = vec![OpenDevice { info: describe::gpu(&sighting), sources }];
        for instance in &sighting.instances {
            // One that has just been destroyed must not keep the GPU itself from opening.
            if let Ok(sources) = source::open(&instance.gpu, fields::of_instance(), Some(&instance.uuid)) {
                devices.push(OpenDevice { info: describe::instance(instance, &devices[0].info), sources });
            }
        }
        Ok(devices)
    }
}
