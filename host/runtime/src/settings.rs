//! What the runtime is told by whoever embeds it.

use crate::BuiltIns;
use accelmon_core::units;
use accelmon_delivery::output::OutputPolicy;
use bytesize::ByteSize;
use serde::Deserialize;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone)]
pub struct Settings {
    pub built_ins: BuiltIns,
    pub source: Source,
    /// Holds compiled code, so only we may be able to write to it.
    pub cache: PathBuf,
    /// Stands for `/` in the paths that plugins are granted.
    pub root: PathBuf,
    pub boot_id: String,
    pub policy: Policy,
    /// The folders in which sidecars may name credentials, and files to write.
    pub credentials: PathBuf,
    pub output: PathBuf,
    /// Where sinks' batches wait. It is `None` outside the daemon, where nothing is pushed and no check is scheduled.
    pub spool: Option<PathBuf>,
}

impl Settings {
    pub(crate) fn output_policy(&self) -> OutputPolicy {
        OutputPolicy { credentials: self.credentials.clone(), output: self.output.clone(), disk: self.policy.disk }
    }
}

/// Where plugins come from, beside the built-ins.
#[derive(Clone, Debug)]
pub enum Source {
    /// The operator's folder, watched for changes.
    Folder(PathBuf),
    /// One `.wasm` file that the user named, with its sidecar.
    File(PathBuf),
}

/// The most that a sidecar may ask for.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Those that load a device are withheld from built-ins too, unless they are listed.
    pub grants: Vec<Grant>,
    /// `read` may name these folders and those below them.
    pub read: Vec<PathBuf>,
    #[serde(deserialize_with = "units::size")]
    pub memory: ByteSize,
    /// For a sink's spool, and again for its files.
    #[serde(deserialize_with = "units::size")]
    pub disk: ByteSize,
    #[serde(deserialize_with = "units::duration")]
    pub timeout: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            grants: vec![Grant::Compute, Grant::Ascend, Grant::Counters, Grant::Clocks, Grant::KernelLog],
            read: vec!["/sys".into()],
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
