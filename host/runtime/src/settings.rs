//! What the runtime is told by whoever embeds it.

use crate::load::built_ins::BuiltIns;
use crate::policy::PluginPolicy;
use accelmon_delivery::output::OutputPolicy;
use accelmon_worker::command::ProgramPolicy;
use std::path::PathBuf;

#[derive(Clone)]
pub struct RuntimeSettings {
    pub mode: Mode,
    pub built_ins: BuiltIns,
    pub source: PluginSource,
    /// Holds compiled code, so only we may be able to write to it.
    pub cache: PathBuf,
    /// Stands for `/` in the paths that plugins are granted.
    pub root: PathBuf,
    pub boot_id: String,
    pub policy: PluginPolicy,
    /// The folder in which sidecars may name credentials.
    pub credentials: PathBuf,
    /// The folder in which sidecars may name programs.
    pub commands: PathBuf,
    /// The folder in which sinks may write files.
    pub output: PathBuf,
}

#[derive(Clone, Debug)]
pub enum Mode {
    /// Health checks run by themselves, and sinks push. Their batches wait in the folder `spool`.
    Daemon { spool: PathBuf },
    /// A command that runs without a daemon. Checks and sinks run only when it asks.
    Command,
}

/// Where plugins come from, beside the built-ins.
#[derive(Clone, Debug)]
pub enum PluginSource {
    /// The operator's folder, watched for changes.
    Folder(PathBuf),
    /// One `.wasm` file that the user named, with its sidecar.
    File(PathBuf),
}

impl Mode {
    pub fn is_daemon(&self) -> bool {
        matches!(self, Self::Daemon { .. })
    }
}

impl RuntimeSettings {
    pub(crate) fn output_policy(&self) -> OutputPolicy {
        OutputPolicy {
            credentials: self.credentials.clone(),
            output: self.output.clone(),
            disk: self.policy.disk,
            programs: self.program_policy(),
            sockets: self.policy.sockets.clone(),
        }
    }

    pub(crate) fn program_policy(&self) -> ProgramPolicy {
        ProgramPolicy { folder: self.commands.clone(), others: self.policy.commands.clone() }
    }
}
