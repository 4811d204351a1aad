//! Files and folders that are not to be taken on trust.

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

pub fn read_capped(path: &Path, max_bytes: u64) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= max_bytes, "{} is larger than {}", path.display(), ByteSize(max_bytes));
    Ok(bytes)
}

/// Creates a folder that only we may enter, or checks that nobody else can write to the one that is there.
///
/// The state folder holds native code, so whoever can write to it can run as the daemon.
pub fn prepare_private_folder(folder: &Path) -> anyhow::Result<()> {
    let shown = folder.display();
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.with_context(|| format!("cannot create the state folder {shown}; choose another with --state"))?;
    let metadata = fs::metadata(folder)?;
    ensure!(metadata.mode() & 0o002 == 0, "the state folder {shown} is world-writable; run: chmod o-w {shown}");
    let ours = metadata.uid() == 0 || metadata.uid() == rustix::process::geteuid().as_raw();
    ensure!(ours, "the state folder {shown} belongs to user {}; choose another with --state", metadata.uid());
    Ok(())
}
