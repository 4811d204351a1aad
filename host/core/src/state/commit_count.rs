//! Counts the state file's commits in a separate file. If that count is the higher, the state file has lost commits.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The count is written after each commit and never synced, so it can be too low but not too high.
///
/// It holds `None` if its file cannot be opened, and then detects nothing.
pub(super) struct CommitCount(Option<File>);

impl CommitCount {
    pub fn in_folder(folder: &Path) -> Self {
        Self(File::options().read(true).write(true).create(true).truncate(false).open(folder.join("commits")).ok())
    }

    pub fn get(&self) -> u64 {
        let mut bytes = [0; 8];
        let is_read = self.0.as_ref().is_some_and(|file| file.read_exact_at(&mut bytes, 0).is_ok());
        if is_read { u64::from_le_bytes(bytes) } else { 0 }
    }

    pub fn set(&self, count: u64) {
        if let Some(file) = &self.0 {
            file.write_all_at(&count.to_le_bytes(), 0).ok();
        }
    }
}
