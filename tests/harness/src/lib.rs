//! What end-to-end tests and benchmarks share: the real binary in a scratch folder, real guests, and a made-up tree.

mod code_cache;
mod daemon;
mod disk;
mod reacher;
mod receiver;
mod site;
mod tree;

pub use accelmon_skip::{path_in, path_or_skip, skip, skip_even_in_ci};
pub use daemon::{Daemon, children, free_address, http_get, process_status};
pub use disk::Disk;
pub use receiver::{Received, Receiver};
pub use site::{Outcome, Site};
pub use tree::{AmdTree, Mi300Table};

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;
use std::time::{Duration, Instant};

/// Far more than anything needs, even on a busy machine. Speed is for the benchmarks to judge.
const TIMEOUT: Duration = Duration::from_secs(120);

pub fn binary() -> PathBuf {
    std::env::var_os("CARGO_BIN_EXE_accelmon").expect("cargo names the binary for its tests and benchmarks").into()
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().into()
}

/// Cargo's target folder, for what is worth keeping between runs.
pub fn target_folder() -> PathBuf {
    binary().ancestors().nth(2).unwrap().into()
}

/// Where the build leaves the `.wasm` files of the built-ins and the guests.
pub fn built_plugins_folder() -> PathBuf {
    target_folder().join("plugins/wasm32-wasip2/plugin")
}

/// Polls until `check` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// A plugin from `tests/guests` or `plugins`, built for wasm.
pub fn guest(name: &str) -> Vec<u8> {
    static BUILD: Once = Once::new();
    let target = target_folder().join("plugins");
    BUILD.call_once(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(repository()).env_remove("RUSTFLAGS");
        cargo.args(["build", "--quiet", "--locked", "--profile", "plugin", "--target", "wasm32-wasip2"]);
        cargo.arg("--target-dir").arg(&target);
        // The built-ins are named too, although they are up to date. Without them cargo would choose other features for
        // the dependencies, and compile the SDK and its bindings generator a second time.
        for folder in ["plugins/derivations", "plugins/diagnostics", "plugins/sinks", "tests/guests"] {
            for package in std::fs::read_dir(repository().join(folder)).unwrap() {
                cargo.arg("--package").arg(package.unwrap().file_name());
            }
        }
        assert!(cargo.status().unwrap().success(), "the test guests failed to build");
    });
    std::fs::read(built_plugins_folder().join(name.replace('-', "_") + ".wasm")).unwrap()
}

/// Compiles `tests/stand-ins/nvml` into `folder`, whose files then steer it.
pub fn nvml_stand_in(folder: &Path) -> PathBuf {
    stand_in("nvml/nvml.c", &folder.join("libnvidia-ml.so.1"), &[])
}

/// Compiles a file of `tests/stand-ins` into a library.
pub fn stand_in(source: &str, library: &Path, flags: &[&str]) -> PathBuf {
    std::fs::create_dir_all(library.parent().unwrap()).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]).args(flags).arg("-o").arg(library);
    let built = cc.arg(repository().join("tests/stand-ins").join(source)).status();
    assert!(built.unwrap().success(), "the stand-in {source} failed to build");
    library.into()
}

/// Python with grpcio, as `scripts/install-test-tools` sets it up, and with the RDC tests' modules at hand.
pub fn rdc_python() -> Command {
    let python = target_folder().join("tools/venv/bin/python");
    let modules = repository().join("tests/external/rdc");
    assert!(python.exists(), "there is no {}; run scripts/install-test-tools", python.display());
    let mut command = Command::new(python);
    command.current_dir(&modules).env("PYTHONPATH", modules).env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// Shows a site's command PoCL, as `scripts/install-test-tools` sets it up, and no other OpenCL runtime.
pub fn with_pocl(command: &mut Command) -> &mut Command {
    const POCL: &str = "/etc/OpenCL/vendors/pocl.icd";
    assert!(Path::new(POCL).exists(), "there is no {POCL}; run scripts/install-test-tools");
    command.env("OCL_ICD_VENDORS", POCL)
}

/// Compares with a file in the repository, or with `UPDATE_GOLDEN=1` rewrites that file.
#[track_caller]
pub fn assert_golden(file: &str, actual: &str) {
    let path = repository().join(file);
    if std::env::var_os("UPDATE_GOLDEN").is_some() {
        std::fs::write(&path, actual).unwrap();
    }
    let expected = std::fs::read_to_string(path).unwrap();
    let difference = expected.lines().zip(actual.lines()).find(|(expected, actual)| expected != actual);
    assert!(expected == actual, "{file} differs, first at {difference:?}; UPDATE_GOLDEN=1 rewrites it");
}

/// Whether other users can be played. If not, says that the test is skipped.
pub fn is_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        skip("only root can act as another user");
    }
    is_root
}
