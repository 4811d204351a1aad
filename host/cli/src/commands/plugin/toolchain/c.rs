//! clang with wasi-libc. It gives a core module, which the host converts.

use super::{Missing, debian_package, find, reported_path, run_to};
use std::path::{Path, PathBuf};
use std::process::Command;

pub const COMPILE_FLAGS: [&str; 4] = ["-Os", "-Wall", "-Wextra", "-Isdk"];
/// With the stack lowest in memory, an overflow traps and does not overwrite the data.
pub const LINK_FLAGS: [&str; 2] = ["-mexec-model=reactor", "-Wl,--stack-first,-z,stack-size=262144"];
/// It holds the WIT, by which the host knows what the module is.
pub const WIT_OBJECT: &str = "sdk/wit_component_type.o";

pub fn missing() -> Vec<Missing> {
    if find("clang", None).is_none() {
        return vec![debian_package("clang", "clang lld wasi-libc libclang-rt-dev-wasm32")];
    }
    let pieces = [
        ("-print-prog-name=wasm-ld", "the wasm linker", "lld"),
        ("-print-file-name=crt1-reactor.o", "wasi-libc", "wasi-libc"),
        ("-print-libgcc-file-name", "clang's wasm runtime", "libclang-rt-dev-wasm32"),
    ];
    let absent = pieces.into_iter().filter(|(question, ..)| reported_path(clang().arg(question)).is_none());
    absent.map(|(_, name, package)| debian_package(name, package)).collect()
}

pub fn build(folder: &Path, output: &Path) -> anyhow::Result<()> {
    run_to(clang().args(COMPILE_FLAGS).args(LINK_FLAGS).args(sources(folder, &["c"])?).arg(WIT_OBJECT), folder, output)
}

/// Every file with one of these extensions in the project's folder and in its SDK, as a path from that folder.
pub fn sources(folder: &Path, extensions: &[&str]) -> anyhow::Result<Vec<PathBuf>> {
    let mut sources = Vec::new();
    for place in [".", "sdk"] {
        for entry in folder.join(place).read_dir()? {
            let name = PathBuf::from(entry?.file_name());
            let is_source = extensions.iter().any(|&wanted| name.extension().is_some_and(|own| own == wanted));
            if is_source && !name.to_string_lossy().starts_with('.') {
                sources.push(Path::new(place).join(name));
            }
        }
    }
    sources.sort();
    Ok(sources)
}

pub fn clang() -> Command {
    let mut clang = Command::new("clang");
    clang.arg("--target=wasm32-wasi");
    clang
}
