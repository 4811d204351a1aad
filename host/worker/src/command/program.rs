//! Which programs a sidecar may name, and whether one is fit to be run.

use accelmon_core::files::open_private_file;
use anyhow::{Context, bail, ensure};
use rustix::fs::{Access, StatVfsMountFlags, access, statvfs};
use serde::{Deserialize, Serialize};
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

/// How long loading a plugin waits for the file system that holds its program.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
/// The kernel reads this much of a script to find its interpreter.
const HEAD_BYTES: u64 = 256;

/// Where programs may come from.
#[derive(Clone, Debug)]
pub struct ProgramPolicy {
    /// The commands folder, in which a relative name is looked up.
    pub folder: PathBuf,
    /// Further folders and files, which a sidecar names by their absolute paths.
    pub others: Vec<PathBuf>,
}

/// A program that the policy allows, and its arguments. It has no `Debug`, since an argument may be a secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct CommandLine {
    program: PathBuf,
    arguments: Vec<String>,
    is_in_commands_folder: bool,
}

impl CommandLine {
    /// The policy judges the path as it is written. A link there may lead anywhere, since only the operator can make one.
    pub fn new(words: &[String], policy: &ProgramPolicy) -> anyhow::Result<Self> {
        let (name, arguments) = words.split_first().context("it names no program")?;
        let name = name.trim();
        ensure!(!name.is_empty(), "it names no program");
        // Later errors quote the program, so a whole command line must not pass for one.
        let is_one_word = !name.contains(|character: char| character.is_whitespace() || character == '=');
        ensure!(is_one_word, "there is no shell, so write the program and each argument as strings of their own");
        ensure!(!words.iter().any(|word| word.contains('\0')), "it holds a NUL character");
        let program = policy.folder.join(name);
        let leads_up = Path::new(name).components().any(|part| part == Component::ParentDir);
        ensure!(!leads_up, "a program's path must be without \"..\"");
        ensure!(
            policy.others.iter().chain([&policy.folder]).any(|allowed| program.starts_with(allowed)),
            "{name} is outside {}; link it there, or add it to commands in [plugin_policy] of the main config",
            policy.folder.display()
        );
        let is_in_commands_folder = program.starts_with(&policy.folder);
        let command = Self { program, arguments: arguments.to_vec(), is_in_commands_folder };
        command.check_unless_hung()?;
        Ok(command)
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    /// A link in the commands folder is run by its target's path, since a script looks for its libraries beside `$0`. A
    /// binary still gets the link's name, by which one such as BusyBox chooses what to do.
    pub(super) fn to_process(&self) -> Command {
        let target = fs::read_link(&self.program).ok().filter(|_| self.is_in_commands_folder);
        let path = target.map_or_else(|| self.program.clone(), |target| self.program.with_file_name(target));
        let mut process = Command::new(&path);
        process.arg0(path.with_file_name(self.program.file_name().unwrap_or_default())).args(&self.arguments);
        process
    }

    /// A file system that hangs must not stop plugins from loading. Nothing is lost, since each run checks again.
    fn check_unless_hung(&self) -> anyhow::Result<()> {
        let command = self.clone();
        let (checked, outcome) = mpsc::channel();
        std::thread::Builder::new().name("program-check".into()).spawn(move || checked.send(command.check()).ok())?;
        outcome.recv_timeout(CHECK_TIMEOUT).unwrap_or(Ok(()))
    }

    pub(super) fn check(&self) -> anyhow::Result<()> {
        let shown = self.program.display();
        let metadata = fs::metadata(&self.program).with_context(|| format!("cannot find {shown}"))?;
        ensure!(metadata.is_file(), "{shown} is not a file");
        check_writers(&self.program, 0)?;
        let may_run = access(&self.program, Access::EXEC_OK).is_ok();
        ensure!(may_run, "{shown} is not executable for the daemon's user; run: chmod a+rx {shown}");
        check_format(&self.program)
    }
}

/// Whoever can change the program, or a folder or link on the way to it, could run as the daemon.
fn check_writers(path: &Path, links_followed: usize) -> anyhow::Result<()> {
    const MAX_LINKS: usize = 40;
    ensure!(links_followed <= MAX_LINKS, "{} has too many links", path.display());
    for step in path.ancestors() {
        let metadata = fs::symlink_metadata(step).with_context(|| format!("cannot find {}", step.display()))?;
        // Kubernetes gives a ConfigMap's folder the mode 777, and mounts it read-only.
        let holder = if metadata.is_symlink() { step.parent().unwrap_or(step) } else { step };
        if !statvfs(holder).is_ok_and(|mount| mount.f_flag.contains(StatVfsMountFlags::RDONLY)) {
            check_permissions(step, &metadata)?;
        }
        if metadata.is_symlink() {
            check_writers(&holder.join(fs::read_link(step)?), links_followed + 1)?;
        }
    }
    Ok(())
}

fn check_permissions(path: &Path, metadata: &Metadata) -> anyhow::Result<()> {
    let shown = path.display();
    let owner = metadata.uid();
    let is_trusted = owner == 0 || owner == rustix::process::geteuid().as_raw();
    ensure!(
        is_trusted,
        "{shown} belongs to user {owner}, who could then run as the daemon; run: chown -h root {shown}"
    );
    // A link's mode means nothing. In a sticky folder, such as /tmp, nobody can replace what is another's.
    if metadata.is_symlink() || (metadata.is_dir() && metadata.mode() & 0o1000 != 0) {
        return Ok(());
    }
    // A group that has no member but the owner lets nobody else in.
    let is_private = metadata.mode() & 0o022 == 0 || open_private_file(path).is_ok();
    ensure!(is_private, "other users can write to {shown}; run: chmod go-w {shown}");
    Ok(())
}

/// The kernel's own errors for these mistakes are "no such file" and "exec format error".
fn check_format(program: &Path) -> anyhow::Result<()> {
    let mut head = Vec::new();
    // A binary need not be readable to be run.
    if File::open(program).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_err() {
        return Ok(());
    }
    let shown = program.display();
    match head.split(|&byte| byte == b'\n').next().unwrap_or_default() {
        [0x7f, b'E', b'L', b'F', ..] => Ok(()),
        [0xef, 0xbb, 0xbf, ..] => bail!("{shown} starts with a byte order mark; run: dos2unix {shown}"),
        [b'#', b'!', .., b'\r'] => bail!("{shown} has CRLF line ends; run: dos2unix {shown}"),
        [b'#', b'!', ..] => Ok(()),
        _ => bail!("{shown} is no binary, and does not start with a line such as #!/bin/sh"),
    }
}
