//! A scratch installation: config, plugin folder, state and socket, apart from the machine's own.

use serde_json::Value;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tempfile::TempDir;

pub struct Site {
    folder: TempDir,
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Default for Site {
    fn default() -> Self {
        Self::new()
    }
}

impl Site {
    pub fn new() -> Self {
        let site = Self { folder: TempDir::new().unwrap() };
        fs::set_permissions(site.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(site.path("plugins")).unwrap();
        site.configure("");
        site
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Writes the config, after the keys that keep everything inside this site.
    pub fn configure(&self, more: &str) {
        let own = "plugins = \"plugins\"\nstate = \"state\"\nsocket = \"control.sock\"\nhttp = \"127.0.0.1:0\"\n";
        // A real NVIDIA card in the developer's machine must not join a test's devices.
        let drivers = if more.contains("drivers") { "" } else { "drivers = [\"amdgpu\"]\n" };
        // Tests that run side by side have devices with the same ids.
        let locks = if more.contains("[diagnostics]") { "" } else { "diagnostics.locks = \".\"\n" };
        self.write("config.toml", [own, drivers, locks, more].concat());
    }

    /// Writes a file in place, and any folders above it.
    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), contents).unwrap();
    }

    /// Writes a file by renaming, so that it appears whole.
    pub fn replace(&self, relative: &str, contents: impl AsRef<[u8]>) {
        let incoming = format!("incoming-{}", relative.replace('/', "-"));
        self.write(&incoming, contents);
        fs::rename(self.path(incoming), self.path(relative)).unwrap();
    }

    pub fn put(&self, file: &str, contents: impl AsRef<[u8]>) {
        self.replace(&format!("plugins/{file}"), contents);
    }

    /// Installs a test guest under a name, with its sidecar.
    pub fn install(&self, name: &str, guest: &str, sidecar: &str) {
        let wasm = crate::guest(guest);
        self.put(&format!("{name}.toml"), sidecar);
        self.put(&format!("{name}.wasm"), wasm);
    }

    /// The binary, run in this site with its config.
    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_under(&[], arguments)
    }

    /// As [`Site::command`], as the last arguments of a launcher such as `prlimit`.
    pub fn command_under(&self, launcher: &[&str], arguments: &[&str]) -> Command {
        let mut words = launcher.iter().map(PathBuf::from).chain([crate::binary()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        for (variable, _) in std::env::vars().filter(|(variable, _)| variable.starts_with("ACCELMON_")) {
            command.env_remove(variable);
        }
        command.env("ACCELMON_CONFIG", self.path("config.toml"));
        // The machine's own RDC certificates must not open a port.
        command.env("ACCELMON_RDC_CERTIFICATES", self.path("certificates"));
        // With no OpenCL runtime in sight, a test is the same on every machine and loads no real GPU.
        command.env("OCL_ICD_VENDORS", self.path("plugins")).env_remove("OCL_ICD_FILENAMES");
        command.env("XDG_CACHE_HOME", crate::target_folder().join("test-cache"));
        command.args(arguments).current_dir(self.path("")).stdin(Stdio::null());
        command
    }

    /// Runs a client as another user, which only root can do.
    pub fn run_as(&self, uid: u32, gid: u32, arguments: &[&str]) -> Outcome {
        // The checkout may lie where that user cannot reach. Copied here, it could still be open in a fork of ours.
        if !self.path("accelmon").exists() {
            Outcome::of(Command::new("cp").arg(crate::binary()).arg(self.path("accelmon"))).expect(0, "");
        }
        let mut command = Command::new(self.path("accelmon"));
        Outcome::of(
            command.env_clear().env("ACCELMON_SOCKET", self.path("control.sock")).uid(uid).gid(gid).args(arguments),
        )
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Asserts the exit code, and that stdout or stderr holds the text.
    #[track_caller]
    pub fn expect(self, code: i32, text: &str) -> Self {
        let Self { code: actual, stdout, stderr } = &self;
        let fits = *actual == code && (stdout.contains(text) || stderr.contains(text));
        assert!(fits, "expected exit {code} with {text:?}, got {actual}:\n{stdout}\n{stderr}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}
