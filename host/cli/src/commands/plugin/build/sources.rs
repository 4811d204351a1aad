//! Tells when a project's sources have changed. It polls, which also works on the network file systems of login nodes.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const POLL_PERIOD: Duration = Duration::from_millis(200);

/// What the toolchains write or install in a project's own folder.
const TOOL_FOLDERS: [&str; 4] = ["target", "node_modules", "bindings", "zig-out"];

/// Endings of what a build, a redirection of its output or an editor writes.
const OTHER_ENDINGS: [&str; 5] = [".wasm", ".log", "Cargo.lock", "__pycache__", "~"];

#[derive(PartialEq)]
pub struct Sources(BTreeMap<PathBuf, Version>);

#[derive(PartialEq)]
struct Version {
    inode: u64,
    bytes: u64,
    modified: Option<SystemTime>,
}

impl Sources {
    /// A file that cannot be read is left out, since the build will name it if it matters.
    pub fn under(project: &Path) -> Self {
        let mut files = BTreeMap::new();
        let mut pending = vec![project.to_path_buf()];
        while let Some(folder) = pending.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let path = entry.path();
                if is_ignored(project, &path) {
                    continue;
                }
                // A link to a folder is not followed, since it could lead in a circle.
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push(path);
                } else if let Ok(file) = path.metadata()
                    && file.is_file()
                    && !is_own_output(&file)
                {
                    files
                        .insert(path, Version { inode: file.ino(), bytes: file.len(), modified: file.modified().ok() });
                }
            }
        }
        Self(files)
    }

    /// Returns once the files differ from these and have come to rest, so that saving several gives one build.
    pub fn await_change(&self, project: &Path) {
        let mut previous = Self::under(project);
        loop {
            std::thread::sleep(POLL_PERIOD);
            let current = Self::under(project);
            if current != *self && current == previous {
                return;
            }
            previous = current;
        }
    }
}

fn is_ignored(project: &Path, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(['.', '#'])
        || OTHER_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || TOOL_FOLDERS.iter().any(|folder| path == project.join(folder))
        // Cargo marks its target folder with this file, whatever the folder's name.
        || path.join("CACHEDIR.TAG").exists()
}

/// Whether this command's stdout or stderr goes to the file, as under `nohup`.
fn is_own_output(file: &fs::Metadata) -> bool {
    let streams = [rustix::fs::fstat(std::io::stdout()), rustix::fs::fstat(std::io::stderr())];
    streams.iter().flatten().any(|stream| stream.st_dev == file.dev() && stream.st_ino == file.ino())
}
