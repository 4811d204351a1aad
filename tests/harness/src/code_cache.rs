//! Shares compiled plugins between the tests' daemons, since compiling them for each would be much of the suite's time.
//!
//! Only the unchanged built-ins and guests are shared, so a test that needs a compile gets one with any other bytes.

use crate::{Site, built_plugins_folder, target_folder};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Once;

/// A cached file's name begins with this many hexadecimal digits of its plugin's hash.
const HASH_DIGITS: usize = 32;

/// One daemon's cache.
pub struct CodeCache {
    folder: PathBuf,
    /// The files that it had before the daemon started, which a test may have damaged on purpose.
    earlier_files: Vec<OsString>,
}

impl CodeCache {
    /// Gives a site that has no state folder yet a copy of the shared files.
    pub fn prepare(site: &Site) -> Self {
        static COMPILE_DEFAULT_PLUGINS: Once = Once::new();
        COMPILE_DEFAULT_PLUGINS.call_once(|| {
            Site::new().run(&["plugin", "list", "--demo"]).expect(0, "");
        });
        let folder = site.path("state/cache");
        if !site.path("state").exists() {
            fs::create_dir_all(&folder).unwrap();
            for name in shareable_files(&shared_folder()) {
                fs::copy(shared_folder().join(&name), folder.join(&name)).ok();
            }
        }
        Self { earlier_files: file_names(&folder), folder }
    }

    /// Adds what the daemon has compiled to the shared files.
    pub fn share(&self) {
        if file_names(&self.folder) == self.earlier_files {
            return;
        }
        for name in shareable_files(&self.folder).into_iter().filter(|name| !self.earlier_files.contains(name)) {
            // Another test may have the shared file mapped, so it is replaced by renaming.
            if let Ok(copy) = tempfile::NamedTempFile::new_in(shared_folder())
                && fs::copy(self.folder.join(&name), &copy).is_ok()
            {
                copy.persist(shared_folder().join(&name)).ok();
            }
        }
    }
}

/// Commands that run without a daemon use this cache directly.
fn shared_folder() -> PathBuf {
    target_folder().join("test-cache/accelmon")
}

/// The files in a cache that were compiled from the present built-ins and guests.
fn shareable_files(cache: &Path) -> Vec<OsString> {
    let built = fs::read_dir(built_plugins_folder()).unwrap().flatten().map(|entry| entry.path());
    let plugins = built.filter(|path| path.extension().is_some_and(|extension| extension == "wasm"));
    let hashes: Vec<_> = plugins.filter_map(|path| Some(sha256(&fs::read(path).ok()?))).collect();
    let mut names = file_names(cache);
    names.retain(|name| hashes.iter().any(|hash| name.to_string_lossy().starts_with(&hash[..HASH_DIGITS])));
    names
}

fn sha256(bytes: &[u8]) -> String {
    ring::digest::digest(&ring::digest::SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn file_names(folder: &Path) -> Vec<OsString> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
}
