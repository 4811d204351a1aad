//! Huawei's Ascend NPUs.

pub mod dcmi;

use crate::vendor::installed_under;
use serde::Deserialize;
use std::path::PathBuf;

pub const VENDOR: &str = "huawei";

/// `[ascend]` in the main config.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The path of `libdcmi.so`.
    pub dcmi: Option<PathBuf>,
    /// The folder that holds the toolkit's libraries.
    pub toolkit: Option<PathBuf>,
}

fn driver_folders() -> Vec<PathBuf> {
    installed_under("/usr/local", &["Ascend/driver/lib64/driver", "dcmi", "Ascend/driver/lib64/common"])
}
