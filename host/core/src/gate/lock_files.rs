//! Makes a lock hold across processes, in a folder where any user may plant anything.
//!
//! No name is fixed, so none can be taken first. Each holder makes a file of its own and write-locks it, which no
//! other user can do, and then looks for the locked files of others. Of two that come at once, at least one sees the
//! other. Only the files of trusted users count.

use rustix::fs::{FlockOperation, Mode, OFlags, fchmod, fcntl_lock, open};
use rustix::io::Errno;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::LazyLock;
use tempfile::NamedTempFile;

/// The user as whom the packages run the daemon.
static SERVICE_USER: LazyLock<Option<u32>> = LazyLock::new(|| Some(uzers::get_user_by_name("accelmon")?.uid()));
/// A file gets this mode once it is locked. Before that, another user's read lock could get in first.
const PUBLISHED: u32 = 0o644;

/// How a device is held.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Share {
    Whole,
    /// For the sake of one of its partitions.
    Part,
}

/// Tells other processes that a device is held, until the file is dropped or this process ends.
pub fn create_locked(folder: &Path, id: &str, share: Share) -> io::Result<NamedTempFile> {
    let file =
        tempfile::Builder::new().prefix(&prefix(id, share)).rand_bytes(12).suffix(".lock").tempfile_in(folder)?;
    fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive)?;
    fchmod(&file, Mode::from(PUBLISHED))?;
    Ok(file)
}

/// Whether another process holds the device in a way that rules out `share`.
///
/// `is_own` must know every file of this process, since closing any descriptor of a file ends our lock on it.
pub fn is_contested(folder: &Path, id: &str, share: Share, is_own: impl Fn(&Path) -> bool) -> io::Result<bool> {
    let conflicting = match share {
        Share::Whole => vec![prefix(id, Share::Whole), prefix(id, Share::Part)],
        Share::Part => vec![prefix(id, Share::Whole)],
    };
    let trusted = trusted_users(folder)?;
    let counts = |file: &Metadata| file.is_file() && file.mode() & 0o777 == PUBLISHED && trusted.contains(&file.uid());
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let conflicts =
            conflicting.iter().any(|prefix| entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()));
        if !conflicts || is_own(&path) || !entry.metadata().is_ok_and(|file| counts(&file)) {
            continue;
        }
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match open(&path, flags, Mode::empty()) {
            Ok(file) => File::from(file),
            Err(errno @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => return Err(errno.into()),
            // Its holder has just let go.
            Err(_) => continue,
        };
        match fcntl_lock(&file, FlockOperation::NonBlockingLockShared) {
            Err(_) if counts(&file.metadata()?) => return Ok(true),
            Err(_) => {}
            // Its holder was killed.
            Ok(()) => _ = fs::remove_file(path),
        }
    }
    Ok(false)
}

fn trusted_users(folder: &Path) -> io::Result<Vec<u32>> {
    let mut users = vec![0, rustix::process::geteuid().as_raw(), fs::metadata(folder)?.uid()];
    users.extend(*SERVICE_USER);
    Ok(users)
}

fn prefix(id: &str, share: Share) -> String {
    format!("accelmon-{}.{share}.", id.replace('/', "-"))
}
