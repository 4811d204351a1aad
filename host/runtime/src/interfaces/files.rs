//! `accelmon:plugin/files`. It opens files as WASI does, so it reaches nothing that WASI would not.

use crate::bindings::files::Host;
use crate::mounts::Mount;
use accelmon_core::files::read_at_most;
use accelmon_core::text::clip;
use cap_primitives::fs::{FollowSymlinks, OpenOptions, OpenOptionsExt, open, open_ambient_dir, read_dir, stat};
use rustix::fs::OFlags;
use std::fs::File;
use std::io;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_ENTRIES: usize = 65_536;

pub struct FilesHost<'a> {
    pub mounts: &'a [Mount],
}

impl FilesHost<'_> {
    /// Calls `work` with the innermost granted folder that holds `path`, and the rest of the path.
    async fn in_mount<T: Send + 'static>(
        &self,
        path: &str,
        work: fn(&File, &Path) -> io::Result<T>,
    ) -> Result<T, String> {
        let shown = clip(path, 200);
        // The mounts are sorted, so the last one that fits is the innermost.
        let found =
            self.mounts.iter().rev().find_map(|mount| Some((mount, Path::new(path).strip_prefix(&mount.guest).ok()?)));
        let (mount, rest) =
            found.ok_or_else(|| format!("{shown} does not exist, or is not under the sidecar's read"))?;
        let folder = mount.host.clone();
        let rest = Path::new(".").join(rest);
        let working = move || work(&open_ambient_dir(&folder, cap_primitives::ambient_authority())?, &rest);
        let outcome = tokio::task::spawn_blocking(working).await.unwrap_or_else(|error| Err(error.into()));
        outcome.map_err(|error| format!("cannot read {shown}: {error}"))
    }
}

impl Host for FilesHost<'_> {
    async fn read(&mut self, path: String) -> Result<Vec<u8>, String> {
        self.in_mount(&path, read_file).await
    }

    async fn entries(&mut self, path: String) -> Result<Vec<String>, String> {
        self.in_mount(&path, list_folder).await
    }
}

fn read_file(mount: &File, path: &Path) -> io::Result<Vec<u8>> {
    // Opening a FIFO would hold one of the plugin's threads for good, and opening a device can act on it.
    if !stat(mount, path, FollowSymlinks::Yes)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let file = open(mount, path, OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32))?;
    read_at_most(file, MAX_FILE_BYTES)?.ok_or_else(|| io::Error::other("it has more than 4 MiB"))
}

fn list_folder(mount: &File, path: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in read_dir(mount, path)? {
        if names.len() == MAX_ENTRIES {
            return Err(io::Error::other(format!("it has more than {MAX_ENTRIES} entries")));
        }
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.sort();
    Ok(names)
}
