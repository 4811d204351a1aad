//! clang with libc++, on the C SDK.

use super::c::{self, COMPILE_FLAGS, LINK_FLAGS, WIT_OBJECT, clang};
use super::{Missing, debian_package, reported_path, run_to};
use std::path::Path;

/// libc++ for wasm is built without exceptions.
const CPP_FLAGS: [&str; 3] = ["--driver-mode=g++", "-std=c++20", "-fno-exceptions"];

pub fn missing() -> Vec<Missing> {
    let mut missing = c::missing();
    if reported_path(clang().arg("-print-file-name=libc++.a")).is_none() {
        missing.push(debian_package("libc++ for wasm", "libc++-dev-wasm32"));
    }
    missing
}

pub fn build(folder: &Path, output: &Path) -> anyhow::Result<()> {
    // The flags for C++ are errors in C, so the C files are compiled first.
    let mut objects = Vec::new();
    for (number, source) in c::sources(folder, &["c"])?.iter().enumerate() {
        let object = output.with_file_name(format!("{number}.o"));
        run_to(clang().args(COMPILE_FLAGS).arg("-c").arg(source), folder, &object)?;
        objects.push(object);
    }
    let mut command = clang();
    command.args(CPP_FLAGS).args(COMPILE_FLAGS).args(LINK_FLAGS);
    command.args(c::sources(folder, &["cpp", "cc", "cxx"])?).args(objects).arg(WIT_OBJECT);
    run_to(&mut command, folder, output)
}
