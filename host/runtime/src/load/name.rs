//! A plugin is named after its file.

use anyhow::ensure;
use std::path::Path;

pub const MAX_NAME_BYTES: usize = 64;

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
