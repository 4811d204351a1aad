//! The main config file.

use super::HttpSecurity;
use super::rdc::RdcConfig;
use super::values::{DemoDevices, DriverName, HardwareFields, Listen, Period};
use accelmon_core::files::read_capped;
use accelmon_core::jobs::JobLimits;
use accelmon_core::node::NodeSettings;
use accelmon_core::toml_file::parse_toml_without;
use accelmon_core::units;
use accelmon_drivers::vendor::{ConfigFile, ConfiguredVendor};
use accelmon_runtime::{ActiveSettings, PluginPolicy};
use accelmon_server::device_list::DeviceList;
use anyhow::ensure;
use bytesize::ByteSize;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

const MAX_BYTES: u64 = 1 << 20;

/// Each vendor with its own keys read, by the vendor's name.
pub type ConfiguredVendors = Arc<BTreeMap<&'static str, Box<dyn ConfiguredVendor>>>;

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
    pub commands: Option<PathBuf>,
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
    pub demo: Demo,
    pub plugin_policy: PluginPolicy,
    pub kubernetes: Kubernetes,
    #[serde(skip)]
    pub vendors: ConfiguredVendors,
    /// The file as it was parsed, from which a reload tells what has changed.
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
    pub watch: Vec<WatchConfig>,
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
pub struct WatchConfig {
    pub fields: Vec<HardwareFields>,
    pub every: Period,
    #[serde(default)]
    pub devices: DeviceList,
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
    /// Without a path, everything has its default. `overrides` are the vendors' keys that flags have set.
    pub fn read(path: Option<&Path>, overrides: &[(&str, String)]) -> anyhow::Result<Self> {
        let bytes = path.map(|path| read_capped(path, MAX_BYTES)).transpose()?.unwrap_or_default();
        Self::parse(&ConfigFile { path: path.unwrap_or(Path::new("")), bytes: &bytes, overrides })
    }

    pub(super) fn parse(file: &ConfigFile) -> anyhow::Result<Self> {
        let vendors = crate::parts().vendors;
        let vendor_keys: Vec<_> = vendors.iter().flat_map(|vendor| vendor.config_keys).copied().collect();
        let mut config: Self = parse_toml_without(file.path, file.bytes, &vendor_keys)?;
        let configured = vendors.iter().map(|vendor| Ok((vendor.name, (vendor.configure)(file)?)));
        config.vendors = Arc::new(configured.collect::<anyhow::Result<_>>()?);
        config.as_written = file.parse()?;
        for path in [
            &mut config.socket,
            &mut config.plugins,
            &mut config.state,
            &mut config.root,
            &mut config.credentials,
            &mut config.commands,
            &mut config.output,
            &mut config.rdc.certificates,
            &mut config.diagnostics.locks,
            &mut config.http_security.certificate,
            &mut config.http_security.key,
            &mut config.http_security.token_file,
            &mut config.kubernetes.socket,
        ] {
            file.resolve(path);
        }
        // These are compared with the absolute paths that sidecars name.
        for path in config.plugin_policy.commands.iter_mut().chain(&mut config.plugin_policy.sockets) {
            ensure!(!path.as_os_str().is_empty(), "{}: [plugin_policy] lists an empty path", file.path.display());
            *path = std::path::absolute(file.path.with_file_name("").join(&path))?;
        }
        Ok(config)
    }
}
