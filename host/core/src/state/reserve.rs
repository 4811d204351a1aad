//! A file that holds back some of the disk, so that a fault can still be saved once something else has filled it.

use rustix::fs::{FallocateFlags, fallocate, statvfs};
use std::fs::File;
use std::path::{Path, PathBuf};

const RESERVE_BYTES: u64 = 2 << 20;
/// This much of it is for incidents alone, so that a storm of events or jobs cannot use it up.
pub(super) const INCIDENT_BYTES: u64 = 1 << 20;
const STEP_BYTES: u64 = 128 << 10;
/// With less than this left, the disk counts as full.
const MIN_FREE_BYTES: u64 = 256 << 10;

pub(super) struct DiskReserve {
    folder: PathBuf,
}

impl DiskReserve {
    pub fn in_folder(folder: &Path) -> Self {
        Self { folder: folder.into() }
    }

    /// Grows the reserve back to its full size, if the disk has room to spare.
    pub fn refill(&self) {
        let has_room = self.free_bytes().is_some_and(|free_bytes| free_bytes > 2 * RESERVE_BYTES);
        if self.held_bytes() < RESERVE_BYTES
            && has_room
            && let Some(file) = self.open()
        {
            // A file system without `fallocate` goes without a reserve.
            fallocate(file, FallocateFlags::empty(), 0, RESERVE_BYTES).ok();
        }
    }

    pub fn is_disk_full(&self) -> bool {
        self.free_bytes().is_some_and(|free_bytes| free_bytes < MIN_FREE_BYTES)
    }

    /// Frees one step of the reserve, unless it is down to `kept_bytes`. Returns whether anything was freed.
    pub fn release_some(&self, kept_bytes: u64) -> bool {
        let held_bytes = self.held_bytes();
        let shrink = |file: File| file.set_len(held_bytes.saturating_sub(STEP_BYTES)).and_then(|()| file.sync_all());
        held_bytes > kept_bytes && self.open().is_some_and(|file| shrink(file).is_ok())
    }

    fn held_bytes(&self) -> u64 {
        self.path().metadata().map_or(0, |metadata| metadata.len())
    }

    /// `None` if the file system reports no size, like a tmpfs without a limit.
    fn free_bytes(&self) -> Option<u64> {
        let disk = statvfs(&self.folder).ok().filter(|disk| disk.f_blocks > 0)?;
        // `f_bfree` would include blocks that not even root can have.
        Some(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    fn open(&self) -> Option<File> {
        File::options().create(true).truncate(false).write(true).open(self.path()).ok()
    }

    fn path(&self) -> PathBuf {
        self.folder.join("reserve")
    }
}
