//! The main config file.

use super::HttpSecurity;
use super::rdc::RdcConfig;
use super::values::{AmdDriver, DemoDevices, DriverName, HardwareFields, Listen, Period};
use accelmon_core::files::read_capped;
use accelmon_core::jobs::JobLimits;
use accelmon_core::node::NodeSettings;
use accelmon_core::toml_file::parse_toml;
use accelmon_core::units;
use accelmon_drivers::{ascend, rocm_smi, rocprofiler};
use accelmon_runtime::{ActiveSettings, PluginPolicy};
use accelmon_server::device_list::DeviceList;
use bytesize::ByteSize;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub http: Option<Listen>,
    pub http_security: HttpSecurity,
    pub socket: Option<PathBuf>,
    pub plugins: Option<PathBuf>,
    pub state: Option<PathBuf>,
    pub root: Option<PathBuf>,
    pub credentials: Option<PathBuf>,
    pub output: Option<PathBuf>,
    /// `None` for all of them.
    pub drivers: Option<Vec<DriverName>>,
    pub process_names: bool,
    pub hardware_writes: bool,
    pub sampling: Sampling,
    pub health: Health,
    pub diagnostics: ActiveSettings,
    pub rdc: RdcConfig,
    pub jobs: JobLimits,
    pub nvml: Nvml,
    pub amd_driver: AmdDriver,
    pub rocm_smi: rocm_smi::Settings,
    pub rocprofiler: rocprofiler::Settings,
    pub ascend: ascend::Settings,
    pub demo: Demo,
    pub plugin_policy: PluginPolicy,
    pub kubernetes: Kubernetes,
    /// For telling what a reload has changed.
    #[serde(skip)]
    pub as_written: toml::Table,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kubernetes {
    pub enabled: bool,
    pub socket: Option<PathBuf>,
}

impl Default for Kubernetes {
    fn default() -> Self {
        Self { enabled: true, socket: None }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sampling {
    pub every: Period,
    #[serde(deserialize_with = "units::duration")]
    pub history: Duration,
    #[serde(deserialize_with = "units::size")]
    pub history_memory: ByteSize,
    pub watch: Vec<Watch>,
}

impl Default for Sampling {
    fn default() -> Self {
        let NodeSettings { period, history, history_bytes, .. } = NodeSettings::default();
        Self { every: Period(period), history, history_memory: ByteSize(history_bytes as u64), watch: Vec::new() }
    }
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Health {
    #[serde(deserialize_with = "units::duration")]
    pub clear_after: Duration,
}

impl Default for Health {
    fn default() -> Self {
        Self { clear_after: Duration::from_secs(30) }
    }
}

/// Fields to sample more often than the rest.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Watch {
    pub fields: Vec<HardwareFields>,
    pub every: Period,
    #[serde(default)]
    pub devices: DeviceList,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Nvml {
    pub library: Option<PathBuf>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Demo {
    pub devices: DemoDevices,
}

impl Default for Demo {
    fn default() -> Self {
        Self { devices: DemoDevices(8) }
    }
}

impl Config {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let bytes = read_capped(path, MAX_BYTES)?;
        let mut config: Self = parse_toml(path, &bytes)?;
        config.as_written = parse_toml(path, &bytes)?;
        let Self {
            socket,
            plugins,
            state,
            root,
            credentials,
            output,
            rdc,
            diagnostics,
            rocm_smi,
            rocprofiler,
            ascend,
            http_security,
            kubernetes,
            ..
        } = &mut config;
        let HttpSecurity { certificate, key, token_file } = http_security;
        let more = [certificate, key, token_file, &mut kubernetes.socket];
        let paths = [socket, plugins, state, root, credentials, output, &mut rdc.certificates, &mut diagnostics.locks];
        let libraries = [&mut rocm_smi.library, &mut rocprofiler.library, &mut ascend.dcmi, &mut ascend.toolkit];
        for relative in paths.into_iter().chain(libraries).chain(more).flatten() {
            *relative = path.with_file_name("").join(&relative);
        }
        Ok(config)
    }
}
