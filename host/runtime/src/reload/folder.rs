//! Lists the plugin folder and reads its files, without trusting what is there.

use crate::Source;
use anyhow::{Context, ensure};
use bytesize::ByteSize;
use rustix::fs::{OFlags, StatVfsMountFlags};
use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const MAX_PLUGINS: usize = 256;
pub const MAX_NAME_BYTES: usize = 64;
pub const MAX_WASM: ByteSize = ByteSize::mib(64);
pub const MAX_SIDECAR: ByteSize = ByteSize::kib(256);
/// File times are coarse: a file this young could change again and show the same ones.
const YOUNG: Duration = Duration::from_millis(20);

/// The files that bear one name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Files {
    pub wasm: Option<Listed>,
    pub sidecar: Option<Listed>,
}

/// A file as last seen. While this stays equal, there is no need to read it again.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub path: PathBuf,
    stamp: Option<(u64, u64, u64, SystemTime, bool)>,
}

impl Listed {
    fn new(path: PathBuf) -> Self {
        let stamp = path.metadata().ok().map(|metadata| {
            let changed = UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
            (metadata.dev(), metadata.ino(), metadata.len(), changed, changed.elapsed().is_ok_and(|age| age < YOUNG))
        });
        Self { path, stamp }
    }

    pub fn read(&self, limit: ByteSize, source: &Source) -> anyhow::Result<Vec<u8>> {
        let shown = self.path.display();
        // Opening a FIFO would otherwise wait for a writer.
        let opened = fs::File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(&self.path);
        let file = opened.with_context(|| format!("cannot open {shown}"))?;
        let metadata = file.metadata()?;
        ensure!(metadata.is_file(), "{shown} is not a plain file");
        if let Source::Folder(_) = source {
            refuse_world_writable(&self.path, &metadata)?;
        }
        ensure!(
            metadata.len() <= limit.0,
            "{shown} is too large: {}, where the limit is {limit}",
            ByteSize(metadata.len())
        );
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.take(limit.0).read_to_end(&mut bytes).with_context(|| format!("cannot read {shown}"))?;
        Ok(bytes)
    }
}

/// A folder that does not exist is empty.
pub fn list(source: &Source) -> anyhow::Result<BTreeMap<String, Files>> {
    let folder = match source {
        Source::Folder(folder) => folder,
        Source::File(path) => {
            let sidecar = Some(path.with_extension("toml")).filter(|sidecar| sidecar != path && sidecar.exists());
            let files = Files { wasm: Some(Listed::new(path.clone())), sidecar: sidecar.map(Listed::new) };
            return Ok([(plugin_name(path), files)].into());
        }
    };
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(BTreeMap::new()),
        entries => entries.with_context(|| format!("cannot read the plugin folder {}", folder.display()))?,
    };
    refuse_world_writable(folder, &folder.metadata()?)?;
    let mut found = BTreeMap::<String, Files>::new();
    for entry in entries {
        let path = entry?.path();
        let name = plugin_name(&path);
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        // Hidden names are editors' and rsync's scratch files, and a ConfigMap's `..data`.
        match extension.to_str().filter(|_| !name.starts_with('.')) {
            Some("wasm") => found.entry(name).or_default().wasm = Some(Listed::new(path)),
            Some("toml") => found.entry(name).or_default().sidecar = Some(Listed::new(path)),
            _ => {}
        }
        ensure!(found.len() <= MAX_PLUGINS, "{} holds more than {MAX_PLUGINS} plugins", folder.display());
    }
    Ok(found)
}

pub fn plugin_name(file: &Path) -> String {
    file.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn check_plugin_name(name: &str) -> anyhow::Result<()> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    ensure!(
        plain && (1..=MAX_NAME_BYTES).contains(&name.len()),
        "a plugin's name has up to {MAX_NAME_BYTES} letters, digits, '-', '_' or '.'"
    );
    ensure!(!name.starts_with('.'), "a plugin's name cannot start with '.', since the daemon ignores hidden files");
    Ok(())
}

/// Kubernetes mounts a ConfigMap with mode 777, but read-only.
fn refuse_world_writable(path: &Path, metadata: &Metadata) -> anyhow::Result<()> {
    let read_only = || rustix::fs::statvfs(path).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::RDONLY));
    let shown = path.display();
    ensure!(metadata.mode() & 0o002 == 0 || read_only(), "{shown} is world-writable; run: chmod o-w {shown}");
    Ok(())
}
