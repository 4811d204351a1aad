//! Files in the credentials folder.

use accelmon_core::files::read_at_most;
use accelmon_core::text::trim_secret;
use anyhow::{Context, ensure};
use std::fs::File;
use std::path::{Component, Path, PathBuf};

const MAX_CREDENTIAL_BYTES: u64 = 1 << 20;

/// A file in the credentials folder. It is read at each use, so it can be replaced at any time.
#[derive(Clone)]
pub struct Credential {
    folder: PathBuf,
    path: PathBuf,
}

impl Credential {
    /// Fails unless the file can be read now.
    pub fn new(folder: &Path, file: &Path) -> anyhow::Result<Self> {
        let credential = Self { folder: folder.into(), path: path_inside(folder, file)? };
        credential.read()?;
        Ok(credential)
    }

    /// The file's text, without the line end and byte order mark that editors add.
    ///
    /// No error has the file's name, since the secret itself is easily pasted in its place.
    pub fn read(&self) -> anyhow::Result<String> {
        let shown = format!("the file named in {}", self.folder.display());
        let real = self.path.canonicalize().with_context(|| format!("cannot read {shown}"))?;
        ensure!(real.starts_with(self.folder.canonicalize()?), "{shown} links out of the credentials folder");
        let not_small = || format!("{shown} is not a small file");
        // Opening a FIFO would wait for a writer.
        ensure!(real.is_file(), not_small());
        let read = File::open(real).and_then(|file| read_at_most(file, MAX_CREDENTIAL_BYTES));
        let bytes = read.with_context(|| format!("cannot read {shown}"))?.with_context(not_small)?;
        let text = String::from_utf8(bytes).with_context(|| format!("cannot read {shown}"))?;
        let text = trim_secret(&text);
        ensure!(!text.is_empty(), "{shown} is empty");
        Ok(text.into())
    }
}

/// Joins `file` to `folder`, and refuses a name that leads out of it.
pub fn path_inside(folder: &Path, file: &Path) -> anyhow::Result<PathBuf> {
    let path = folder.join(file);
    let fits = path != folder && path.starts_with(folder) && file.components().all(|part| part != Component::ParentDir);
    ensure!(fits, "the file must lie in {}", folder.display());
    Ok(path)
}
