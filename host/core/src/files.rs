//! Reads files within a size limit, and checks that nobody else can write to the files that we trust.

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;
use uzers::os::unix::GroupExt;

/// Reads a whole file, and fails if it is larger than `max_bytes`.
pub fn read_capped(path: &Path, max_bytes: u64) -> anyhow::Result<Vec<u8>> {
    let read = File::open(path).and_then(|file| read_at_most(file, max_bytes));
    let bytes = read.with_context(|| format!("cannot read {}", path.display()))?;
    bytes.with_context(|| format!("{} is larger than {}", path.display(), ByteSize(max_bytes)))
}

/// Reads an open file to its end, or gives `None` if it holds more than `max_bytes`.
///
/// This suits a caller that words its own errors, as one must whose file names may be secret.
pub fn read_at_most(file: File, max_bytes: u64) -> io::Result<Option<Vec<u8>>> {
    // The stated size only saves allocations. The file may be a pipe, or may grow.
    let expected_bytes = file.metadata()?.len().min(max_bytes);
    let mut bytes = Vec::with_capacity(expected_bytes as usize);
    file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= max_bytes).then_some(bytes))
}

/// Creates a folder that only we may enter, or checks that nobody else can write to the one that is there.
///
/// The state folder holds native code, so whoever can write to it can run as the daemon.
pub fn prepare_private_folder(folder: &Path) -> anyhow::Result<()> {
    let shown = folder.display();
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.with_context(|| format!("cannot create the state folder {shown}; choose another with --state"))?;
    // Files in a new folder survive a power cut only if the folder does, so sync the parent of each new folder.
    for parent in folder.ancestors().skip(1).take(missing) {
        sync_folder(parent).ok();
    }
    let metadata = fs::metadata(folder)?;
    let owner = metadata.uid();
    ensure!(is_us_or_root(owner), "the state folder {shown} belongs to user {owner}; choose another with --state");
    ensure!(metadata.mode() & 0o002 == 0, "the state folder {shown} is world-writable; run: chmod o-w {shown}");
    let is_shared = is_writable_by_group(folder, &metadata);
    ensure!(!is_shared, "the state folder {shown} is writable by its group; run: chmod g-w {shown}");
    Ok(())
}

/// Opens a file that nobody but root and this user can have changed.
pub fn open_private_file(path: &Path) -> anyhow::Result<File> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let is_shared = metadata.mode() & 0o002 != 0 || is_writable_by_group(path, &metadata);
    ensure!(is_us_or_root(metadata.uid()) && !is_shared, "another user can write to {}", path.display());
    Ok(file)
}

/// Makes the folder's list of names outlast a power cut.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

fn is_us_or_root(uid: u32) -> bool {
    uid == 0 || uid == rustix::process::geteuid().as_raw()
}

/// Whether the group's write bit lets another user in. It does not if the owner is the group's only member, as on the
/// many systems that give each user a group and a umask of 002.
fn is_writable_by_group(path: &Path, metadata: &Metadata) -> bool {
    let is_owners_own_group = || {
        let owner = uzers::get_user_by_uid(metadata.uid())?;
        let group = uzers::get_group_by_gid(metadata.gid())?;
        Some(group.name() == owner.name() && group.members().iter().all(|member| member == owner.name()))
    };
    // With an access list, the group's bits stand for every user and group that the list names.
    let has_access_list = || rustix::fs::getxattr(path, "system.posix_acl_access", &mut [0u8; 0][..]).is_ok();
    metadata.mode() & 0o020 != 0 && (has_access_list() || is_owners_own_group() != Some(true))
}
