//! Turns granted paths into the folders that a guest sees.

use crate::settings::RuntimeSettings;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Each costs the guest a handle and the host a descriptor.
const MAX_MOUNTS: usize = 512;

#[derive(Debug, PartialEq)]
pub struct Mount {
    pub guest: PathBuf,
    pub host: PathBuf,
    /// Shows that a folder was removed and made again, as when its driver reloads.
    inode: u64,
}

/// A path that does not exist is left out, and the guest finds nothing there.
pub fn resolve(granted: &[PathBuf], settings: &RuntimeSettings) -> Vec<Mount> {
    let mut mounts = Vec::new();
    for path in granted {
        mounts.extend(mount(path.clone(), settings));
        // Sysfs lists devices as links that lead out of the folder, and WASI follows no such link. A guest's libc
        // uses the longest mounted prefix of a path, so mounting each target over its link has the same effect.
        if path.starts_with("/sys/class") && path.components().count() == 4 {
            let entries = fs::read_dir(under_root(path, settings)).into_iter().flatten().flatten();
            let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            mounts.extend(links.filter_map(|link| mount(path.join(link.file_name()), settings)));
        }
    }
    mounts.sort_by(|a, b| a.guest.cmp(&b.guest));
    mounts.truncate(MAX_MOUNTS);
    mounts
}

/// WASI can open only a folder to a guest, so a granted file would load and then never be found.
pub fn refuse_files(granted: &[PathBuf], settings: &RuntimeSettings) -> anyhow::Result<()> {
    for path in granted {
        let is_file = under_root(path, settings).metadata().is_ok_and(|metadata| !metadata.is_dir());
        let folder = path.parent().unwrap_or(path).display();
        anyhow::ensure!(
            !is_file,
            "read: {} is a file, and only folders can be granted; write {folder}",
            path.display()
        );
    }
    Ok(())
}

fn mount(guest: PathBuf, settings: &RuntimeSettings) -> Option<Mount> {
    let host = under_root(&guest, settings).canonicalize().ok()?;
    // A link may not lead anywhere that could not have been granted, save from one part of sysfs to another.
    let sysfs = guest.starts_with("/sys").then_some(Path::new("/sys"));
    let mut allowed = settings.policy.read.iter().map(PathBuf::as_path).chain(sysfs);
    let inside =
        allowed.any(|folder| under_root(folder, settings).canonicalize().is_ok_and(|real| host.starts_with(real)));
    let metadata = host.metadata().ok().filter(|metadata| inside && metadata.is_dir())?;
    Some(Mount { guest, host, inode: metadata.ino() })
}

fn under_root(path: &Path, settings: &RuntimeSettings) -> PathBuf {
    settings.root.join(path.strip_prefix("/").unwrap_or(path))
}
