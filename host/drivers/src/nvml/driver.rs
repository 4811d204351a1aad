//! Loads NVML, and turns the GPUs that a survey saw into cards and devices.

use super::survey::GpuSurvey;
use super::{describe, fields, findings, source};
use accelmon_core::driver::{Card, Driver, Finding, OpenDevice, Scan};
use accelmon_worker::{Calls, IsolatedDriver};
use anyhow::Context;
use nvml_wrapper::Nvml;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

const DEFAULT_LIBRARY: &str = "libnvidia-ml.so.1";

pub struct NvmlDriver {
    /// It is never shut down, since a thread may be stuck inside it.
    nvml: &'static Nvml,
    survey: Arc<GpuSurvey>,
}

impl IsolatedDriver for NvmlDriver {
    /// The library's path. Without one, the loader finds the library.
    type Settings = Option<OsString>;

    const ROLE: &str = "nvml";
    const CALLS: Calls = Calls::Concurrent;

    fn load(library: Option<OsString>) -> Result<Self, Finding> {
        match Nvml::builder().lib_path(library.as_deref().unwrap_or(OsStr::new(DEFAULT_LIBRARY))).init() {
            Ok(nvml) => Ok(Self { nvml: Box::leak(Box::new(nvml)), survey: Arc::default() }),
            Err(error) => Err(findings::of_library(&error, library.is_some())),
        }
    }
}

impl Driver for NvmlDriver {
    fn scan(&self) -> Scan {
        let count = match self.nvml.device_count() {
            Ok(count) => count,
            Err(error) => return Scan::new(Vec::new(), vec![findings::of_library(&error, false)]),
        };
        let summary = findings::summary(self.nvml, count);
        self.survey.run(self.nvml, count);
        let cards = self.survey.found_gpus().iter().map(|found| found.card.clone()).collect();
        Scan::new(cards, [summary].into_iter().chain(self.survey.problems()).collect())
    }

    fn open(&self, card: &Card) -> anyhow::Result<Vec<OpenDevice>> {
        let found = self.survey.found_gpus().into_iter().find(|found| found.card.key == card.key);
        let found = found.context("NVML no longer lists it")?;
        let sources = source::open(&found.gpu, fields::of_gpu(&found.gpu), None)?;
        let mut devices = vec![OpenDevice { info: describe::gpu(&found), sources }];
        for instance in &found.instances {
            // One that has just been destroyed must not keep the GPU itself from opening.
            if let Ok(sources) = source::open(&instance.gpu, fields::of_instance(), Some(&instance.uuid)) {
                devices.push(OpenDevice { info: describe::instance(instance, &devices[0].info), sources });
            }
        }
        Ok(devices)
    }
}
