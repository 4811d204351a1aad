//! Huawei's Ascend NPUs.

pub mod dcmi;
mod profiler;
mod runtime;
mod toolkit;
mod tsd;
mod worker;

pub use accelmon_protocols::ascend::{ROLE, VENDOR};
pub use worker::run_worker;

use crate::vendor::installed_under;
use serde::Deserialize;
use std::path::PathBuf;

/// `accelmon worker ascend-compute` must call [`run_compute_worker`].
pub const COMPUTE_ROLE: &str = "ascend-compute";

/// `[ascend]` in the main config.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The path of `libdcmi.so`.
    pub dcmi: Option<PathBuf>,
    /// The folder that holds the toolkit's libraries.
    pub toolkit: Option<PathBuf>,
}

pub fn run_compute_worker() -> anyhow::Result<()> {
    accelmon_worker::compute::serve(runtime::open_memory)
}

fn driver_folders() -> Vec<PathBuf> {
    installed_under("/usr/local", &["Ascend/driver/lib64/driver", "dcmi", "Ascend/driver/lib64/common"])
}
