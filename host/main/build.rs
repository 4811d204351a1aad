//! Builds the plugins under `plugins/` for wasm, and writes the table that embeds them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TARGET: &str = "wasm32-wasip2";

fn main() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for input in ["plugins", "sdk/exposition", "sdk/rust", "wit"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    let mut crates: Vec<_> = entries(&workspace.join("plugins")).flat_map(|kind| entries(&kind)).collect();
    crates.sort();

    // The outer build has locked its own target folder, so this one needs another. It lies beside `debug` and `release`,
    // so that both use the same plugins.
    let target_dir = out.ancestors().nth(4).expect("OUT_DIR lies within the target folder").join("plugins");
    let mut cargo = Command::new(env::var_os("CARGO").expect("cargo sets CARGO"));
    cargo.current_dir(&workspace).args([
        "build",
        "--locked",
        "--profile",
        "plugin",
        "--target",
        TARGET,
        "--target-dir",
    ]);
    cargo.arg(&target_dir).args(crates.iter().flat_map(|folder| ["--package", name_of(folder)]));
    // Flags and wrappers meant for the host would break the guests, or rebuild them at every switch to clippy.
    for variable in ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_BUILD_DIR"] {
        cargo.env_remove(variable);
    }
    let built = cargo.status().is_ok_and(|status| status.success());
    assert!(built, "the built-in plugins failed to build; if the target is missing, run: rustup target add {TARGET}");

    let rows = crates.iter().map(|folder| {
        let name = name_of(folder);
        let kind = folder.parent().map_or("", name_of).trim_end_matches('s');
        let presets = fs::read_to_string(folder.join("presets.toml")).unwrap_or_default();
        let wasm = target_dir.join(TARGET).join("plugin").join(name.replace('-', "_") + ".wasm");
        format!(
            "EmbeddedPlugin {{ name: {name:?}, kind: {kind:?}, wasm: include_bytes!({wasm:?}), presets: {presets:?} }},"
        )
    });
    fs::write(out.join("built_ins.rs"), format!("&[{}]", rows.collect::<String>())).expect("OUT_DIR is writable");
}

fn name_of(folder: &Path) -> &str {
    folder.file_name().and_then(|name| name.to_str()).expect("a plugin's folder has a plain name")
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).expect("plugins/ is readable").flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir())
}
