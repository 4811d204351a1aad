//! `[plugin_policy]` in the main config, and the grants that it can allow.

use accelmon_core::units;
use bytesize::ByteSize;
use serde::Deserialize;
use std::path::PathBuf;
use std::time::Duration;

/// The most that a sidecar may ask for.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PluginPolicy {
    /// Grants that load a device are withheld from built-ins too, unless they are listed.
    pub grants: Vec<Grant>,
    /// `read` may name these folders and those below them.
    pub read: Vec<PathBuf>,
    /// Programs, and folders of them, that may be run beside those in the commands folder.
    pub commands: Vec<PathBuf>,
    /// The Unix sockets that an `[output]` may name. Many obey whoever writes as the daemon's user, as our own does.
    pub sockets: Vec<PathBuf>,
    #[serde(deserialize_with = "units::size")]
    pub memory: ByteSize,
    /// The limit for a sink's spool, and again for its files.
    #[serde(deserialize_with = "units::size")]
    pub disk: ByteSize,
    #[serde(deserialize_with = "units::duration")]
    pub timeout: Duration,
}

impl Default for PluginPolicy {
    fn default() -> Self {
        Self {
            grants: vec![Grant::Compute, Grant::Ascend, Grant::Counters, Grant::Clocks, Grant::KernelLog],
            read: vec!["/sys".into()],
            commands: Vec::new(),
            sockets: vec!["/dev/log".into()],
            memory: ByteSize::gib(1),
            disk: ByteSize::gib(16),
            timeout: Duration::from_secs(3600),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, strum::Display, strum::EnumString, strum::VariantNames)]
#[serde(try_from = "String")]
#[strum(serialize_all = "kebab-case")]
pub enum Grant {
    Compute,
    Ascend,
    Counters,
    Clocks,
    KernelLog,
}

impl Grant {
    /// Whether a plugin with this grant can put work on a device.
    pub fn loads_devices(self) -> bool {
        self != Self::KernelLog
    }
}

impl TryFrom<String> for Grant {
    type Error = String;

    fn try_from(word: String) -> Result<Self, String> {
        accelmon_core::toml_file::choice(&word)
    }
}
