//! Lists the plugin folder and reads its files, without trusting what is there.

use crate::load::name::plugin_name;
use crate::settings::PluginSource;
use accelmon_core::files::read_at_most;
use anyhow::{Context, ensure};
use bytesize::ByteSize;
use rustix::fs::{OFlags, StatVfsMountFlags};
use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const MAX_PLUGINS: usize = 256;
pub const MAX_WASM: ByteSize = ByteSize::mib(64);
pub const MAX_SIDECAR: ByteSize = ByteSize::kib(256);
/// File times are coarse: a file this young could change again and show the same ones.
const YOUNG: Duration = Duration::from_millis(20);

/// The files that bear one name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PluginFiles {
    pub wasm: Option<ListedFile>,
    pub sidecar: Option<ListedFile>,
}

/// A file as last seen. While this stays equal, there is no need to read it again.
#[derive(Clone, Debug, PartialEq)]
pub struct ListedFile {
    pub path: PathBuf,
    /// `None` if the file cannot be examined.
    stamp: Option<Stamp>,
}

#[derive(Clone, Debug, PartialEq)]
struct Stamp {
    device: u64,
    inode: u64,
    bytes: u64,
    changed: SystemTime,
    /// A young file's stamp differs from its later one, so the file is read once more.
    is_young: bool,
}

impl ListedFile {
    fn new(path: PathBuf) -> Self {
        let stamp = path.metadata().ok().map(|metadata| {
            let changed = UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
            let is_young = changed.elapsed().is_ok_and(|age| age < YOUNG);
            Stamp { device: metadata.dev(), inode: metadata.ino(), bytes: metadata.len(), changed, is_young }
        });
        Self { path, stamp }
    }

    pub fn read(&self, limit: ByteSize, source: &PluginSource) -> anyhow::Result<Vec<u8>> {
        let shown = self.path.display();
        // Opening a FIFO would otherwise wait for a writer.
        let opened = fs::File::options().read(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open(&self.path);
        let file = opened.with_context(|| format!("cannot open {shown}"))?;
        let metadata = file.metadata()?;
        ensure!(metadata.is_file(), "{shown} is not a plain file");
        if let PluginSource::Folder(_) = source {
            refuse_world_writable(&self.path, &metadata)?;
        }
        ensure!(
            metadata.len() <= limit.0,
            "{shown} is too large: {}, where the limit is {limit}",
            ByteSize(metadata.len())
        );
        let bytes = read_at_most(file, limit.0).with_context(|| format!("cannot read {shown}"))?;
        bytes.with_context(|| format!("{shown} is too large: it has grown past the limit of {limit}"))
    }
}

/// A folder that does not exist is empty.
pub fn list(source: &PluginSource) -> anyhow::Result<BTreeMap<String, PluginFiles>> {
    let folder = match source {
        PluginSource::Folder(folder) => folder,
        PluginSource::File(path) => {
            let is_sidecar = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
            let (wasm, sidecar) = if is_sidecar {
                (Some(path.with_extension("wasm")).filter(|wasm| wasm.exists()), Some(path.clone()))
            } else {
                (Some(path.clone()), Some(path.with_extension("toml")).filter(|sidecar| sidecar.exists()))
            };
            let files = PluginFiles { wasm: wasm.map(ListedFile::new), sidecar: sidecar.map(ListedFile::new) };
            return Ok([(plugin_name(path), files)].into());
        }
    };
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(BTreeMap::new()),
        entries => entries.with_context(|| format!("cannot read the plugin folder {}", folder.display()))?,
    };
    refuse_world_writable(folder, &folder.metadata()?)?;
    let mut found = BTreeMap::<String, PluginFiles>::new();
    for entry in entries {
        let path = entry?.path();
        let name = plugin_name(&path);
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        // Hidden names are editors' and rsync's scratch files, and a ConfigMap's `..data`.
        match extension.to_str().filter(|_| !name.starts_with('.')) {
            Some("wasm") => found.entry(name).or_default().wasm = Some(ListedFile::new(path)),
            Some("toml") => found.entry(name).or_default().sidecar = Some(ListedFile::new(path)),
            _ => {}
        }
        ensure!(found.len() <= MAX_PLUGINS, "{} holds more than {MAX_PLUGINS} plugins", folder.display());
    }
    Ok(found)
}

/// Kubernetes mounts a ConfigMap with mode 777, but read-only.
fn refuse_world_writable(path: &Path, metadata: &Metadata) -> anyhow::Result<()> {
    let read_only = || rustix::fs::statvfs(path).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::RDONLY));
    let shown = path.display();
    ensure!(metadata.mode() & 0o002 == 0 || read_only(), "{shown} is world-writable; run: chmod o-w {shown}");
    Ok(())
}
