//! Finds a library without loading it, so that a node that lacks it starts no worker.

use std::path::{Path, PathBuf};

const LOADER_FOLDERS: [&str; 3] = ["/usr/local/lib", "/usr/lib64", "/usr/lib"];

/// Looks in `folders`, then wherever the loader would. A versioned name such as `NAME.7` counts too.
pub fn locate(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    let variable = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let listed = folders.iter().cloned().chain(std::env::split_paths(&variable).filter(|folder| folder.is_absolute()));
    let file_in = |folder: PathBuf| Some(folder.join(name)).filter(|path| path.is_file());
    listed
        .filter_map(file_in)
        .next()
        .or_else(|| cached(name))
        .or_else(|| LOADER_FOLDERS.into_iter().map(PathBuf::from).find_map(file_in))
}

/// Every format of the loader's cache holds its paths as C strings.
fn cached(name: &str) -> Option<PathBuf> {
    let cache = std::fs::read("/etc/ld.so.cache").ok()?;
    let paths = cache.split(|&byte| byte == 0).filter(|text| text.starts_with(b"/"));
    let is_named = |path: &&str| path.rsplit('/').next().is_some_and(|file| file.starts_with(name));
    paths.filter_map(|path| str::from_utf8(path).ok()).filter(is_named).map(PathBuf::from).find(|path| path.is_file())
}

pub fn installed_under(prefix: &str, folders: &[&str]) -> Vec<PathBuf> {
    folders.iter().map(|folder| Path::new(prefix).join(folder)).collect()
}
