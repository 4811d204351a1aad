//! A lock for each device. Partitions can be held side by side, but not along with their whole chip.

use super::Refusal;
use crate::store::Device;
use crate::{DeviceIndex, Moment, Node};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags, fchmod, open};
use rustix::io::Errno;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// The last holder's worker may still be ending.
const PATIENCE: Duration = Duration::from_millis(2500);
const RETRY: Duration = Duration::from_millis(5);

/// Each device that this process holds, with its parent.
type Held = Arc<Mutex<Vec<(DeviceIndex, Option<DeviceIndex>)>>>;

pub(super) struct Locks {
    folder: Option<PathBuf>,
    held: Held,
}

pub(super) struct Lock {
    device: DeviceIndex,
    held: Held,
    _files: Vec<File>,
}

impl Locks {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder, held: Held::default() }
    }

    pub fn take(&self, node: &Node, device: &Device) -> Result<Lock, Refusal> {
        let deadline = Moment::now() + PATIENCE;
        loop {
            match self.try_take(node, device) {
                Err(Refusal::Locked) if Moment::now() < deadline => std::thread::sleep(RETRY),
                outcome => return outcome,
            }
        }
    }

    pub fn wait_until_free(&self) {
        let deadline = Moment::now() + PATIENCE;
        while !self.held.lock().is_empty() && Moment::now() < deadline {
            std::thread::sleep(RETRY);
        }
    }

    fn try_take(&self, node: &Node, device: &Device) -> Result<Lock, Refusal> {
        let (index, identity, mut held) = (device.index, device.identity(), self.held.lock());
        if held.iter().any(|&(other, parent)| other == index || parent == Some(index) || identity.parent == Some(other))
        {
            return Err(Refusal::Locked);
        }
        let mut files = Vec::new();
        if let Some(folder) = &self.folder {
            files.push(lock_file(folder, &identity.id, File::try_lock)?);
            if let Some(parent) = identity.parent.and_then(|parent| node.device(parent)) {
                files.push(lock_file(folder, &parent.identity().id, File::try_lock_shared)?);
            }
        }
        held.push((index, identity.parent));
        Ok(Lock { device: index, held: self.held.clone(), _files: files })
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.held.lock().retain(|&(device, _)| device != self.device);
    }
}

fn lock_file(folder: &Path, id: &str, lock: fn(&File) -> Result<(), TryLockError>) -> Result<File, Refusal> {
    let path = folder.join(format!("accelmon-{}.lock", id.replace('/', "-")));
    let unusable = |error: std::io::Error| {
        Refusal::Unavailable(format!("cannot lock {}: {error}; see locks under [diagnostics]", path.display()))
    };
    // Every user shares the folder. So the file is never written or followed, and anyone can open it to lock it.
    let (flags, mode) = (OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::from(0o444));
    let opened = match open(&path, flags | OFlags::CREATE | OFlags::EXCL, mode) {
        Err(Errno::EXIST) => open(&path, flags, mode),
        created => created.and_then(|file| fchmod(&file, mode).map(|()| file)),
    };
    let file = File::from(opened.map_err(|errno| unusable(errno.into()))?);
    match lock(&file) {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(Refusal::Locked),
        Err(TryLockError::Error(error)) => Err(unusable(error)),
    }
}
