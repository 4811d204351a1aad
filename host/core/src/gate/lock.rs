//! A lock for each device. Partitions can be held side by side, but not along with their whole chip.

use super::Refusal;
use super::lock_files::{self, Share};
use crate::store::Device;
use crate::{DeviceIndex, Moment, Node};
use parking_lot::Mutex;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tempfile::NamedTempFile;

/// A lock is waited for this long, since the last holder's worker may still be ending.
const TIMEOUT: Duration = Duration::from_millis(2500);
const RETRY: Duration = Duration::from_millis(5);

/// Each device that this process holds.
type HeldDevices = Arc<Mutex<Vec<HeldDevice>>>;

struct HeldDevice {
    device: DeviceIndex,
    parent: Option<DeviceIndex>,
    files: Vec<NamedTempFile>,
}

pub(super) struct DeviceLocks {
    folder: Option<PathBuf>,
    held: HeldDevices,
}

pub(super) struct Lock {
    device: DeviceIndex,
    held: HeldDevices,
}

impl DeviceLocks {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, held: HeldDevices::default() }
    }

    pub fn take(&self, node: &Node, device: &Device) -> Result<Lock, Refusal> {
        let deadline = Moment::now() + TIMEOUT;
        loop {
            match self.try_take(node, device) {
                // The delay varies, so that two processes that have both backed off do not collide again.
                Err(Refusal::Locked) if Moment::now() < deadline => {
                    std::thread::sleep(RETRY * (1 + Moment::now().0.rem_euclid(4) as u32));
                }
                outcome => return outcome,
            }
        }
    }

    pub fn wait_until_free(&self) {
        let deadline = Moment::now() + TIMEOUT;
        while !self.held.lock().is_empty() && Moment::now() < deadline {
            std::thread::sleep(RETRY);
        }
    }

    pub fn is_held(&self, device: DeviceIndex) -> bool {
        self.held.lock().iter().any(|other| other.device == device)
    }

    fn try_take(&self, node: &Node, device: &Device) -> Result<Lock, Refusal> {
        let index = device.index;
        let identity = device.identity();
        let mut held = self.held.lock();
        let overlaps = |other: &HeldDevice| {
            other.device == index || other.parent == Some(index) || identity.parent == Some(other.device)
        };
        if held.iter().any(overlaps) {
            return Err(Refusal::Locked);
        }
        let mut files = Vec::new();
        if let Some(folder) = &self.folder {
            files.extend(lock_file(folder, &identity.id, Share::Whole, &held)?);
            if let Some(parent) = identity.parent.and_then(|parent| node.device(parent)) {
                files.extend(lock_file(folder, &parent.identity().id, Share::Part, &held)?);
            }
        }
        held.push(HeldDevice { device: index, parent: identity.parent, files });
        Ok(Lock { device: index, held: self.held.clone() })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.held.lock().retain(|other| other.device != self.device);
    }
}

fn lock_file(folder: &Path, id: &str, share: Share, held: &[HeldDevice]) -> Result<Option<NamedTempFile>, Refusal> {
    let unusable = |error: io::Error| {
        Refusal::Unavailable(format!("cannot lock in {}: {error}; see locks under [diagnostics]", folder.display()))
    };
    let file = match lock_files::create_locked(folder, id, share) {
        Ok(file) => Some(file),
        // Any user can fill the folder, and that must not block tests. Other processes then have only the busy rule.
        Err(error) if error.kind() == ErrorKind::StorageFull => None,
        Err(error) => return Err(unusable(error)),
    };
    let own_files = || held.iter().flat_map(|other| &other.files).chain(&file);
    let is_own = |path: &Path| own_files().any(|own| own.path().file_name() == path.file_name());
    if lock_files::is_contested(folder, id, share, is_own).map_err(unusable)? {
        return Err(Refusal::Locked);
    }
    if file.is_none() {
        tracing::warn!("{} is full, so other processes cannot see that {id} is locked", folder.display());
    }
    Ok(file)
}
