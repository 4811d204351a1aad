//! Loads a library of the CANN toolkit for one device.
#![allow(unsafe_code)]

use super::driver_folders;
use crate::ffi::{Library, installed_under, locate};
use accelmon_protocols::compute::ErrorKind::Unavailable;
use accelmon_protocols::compute::{Opening, Result};
use std::ffi::OsString;
use std::path::PathBuf;

/// Loads the first of `names` that is installed. If the config names a folder, that is the only one to look in.
pub fn load(opening: &Opening, names: &[&str]) -> Result<Library> {
    let usual =
        installed_under("/usr/local/Ascend", &["cann/lib64", "ascend-toolkit/latest/lib64", "nnrt/latest/lib64"]);
    let configured: Option<OsString> = opening.options()?;
    let find = |name: &&str| match &configured {
        Some(folder) => Some(PathBuf::from(folder).join(name)).filter(|path| path.is_file()),
        None => locate(name, &usual),
    };
    let path = names.iter().find_map(find).ok_or_else(|| {
        Unavailable.because(format!("there is no {}; install CANN, or set toolkit under [ascend]", names.join(" or ")))
    })?;
    Library::load(&path, &driver_folders()).map_err(|why| Unavailable.because(why))
}

/// The number that the toolkit knows the device by. Call it before any library is loaded.
pub fn user_id(opening: &Opening) -> Result<i32> {
    // SAFETY: a worker has one thread until it loads a library. Left set, this would renumber the devices.
    unsafe { std::env::remove_var("ASCEND_RT_VISIBLE_DEVICES") };
    let id = opening.device.attributes.get("user_id").and_then(|id| id.parse().ok());
    id.ok_or_else(|| Unavailable.because("DCMI has not told the NPU's number"))
}
