//! Huawei's Ascend NPUs.

pub mod dcmi;
mod profiler;
mod runtime;
mod toolkit;
mod tsd;
mod worker;

pub use worker::{COMPUTE_ROLE, ROLE};

use crate::ffi::installed_under;
use std::path::PathBuf;

pub const VENDOR: &str = "huawei";

fn driver_folders() -> Vec<PathBuf> {
    installed_under("/usr/local", &["Ascend/driver/lib64/driver", "dcmi", "Ascend/driver/lib64/common"])
}
