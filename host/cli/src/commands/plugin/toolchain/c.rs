//! clang with wasi-libc. It gives a core module, which the host converts.

use super::{Missing, debian_package, find, reported_path};
use std::path::{Path, PathBuf};
use std::process::Command;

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

/// Builds every `.c` file in the project's folder and in its SDK.
pub fn command(folder: &Path) -> anyhow::Result<Command> {
    let mut sources = Vec::new();
    for place in [".", "sdk"] {
        for entry in folder.join(place).read_dir()? {
            let name = PathBuf::from(entry?.file_name());
            if name.extension().is_some_and(|extension| extension == "c") && !name.to_string_lossy().starts_with('.') {
                sources.push(Path::new(place).join(name));
            }
        }
    }
    sources.sort();
    let mut clang = clang();
    clang.args(["-mexec-model=reactor", "-Os", "-Wall", "-Wextra", "-Isdk"]);
    // With the stack lowest in memory, an overflow traps and does not overwrite the data.
    clang.arg("-Wl,--stack-first,-z,stack-size=262144").args(sources).arg("sdk/wit_component_type.o");
    Ok(clang)
}

fn clang() -> Command {
    let mut clang = Command::new("clang");
    clang.arg("--target=wasm32-wasi");
    clang
}
