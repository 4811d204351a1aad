//! The worker that runs one program: gives it a clean start, collects its output, and ends whatever it leaves behind.

use super::{Captured, CommandLine, CommandOutput, descendants};
use crate::channel::Channel;
use crate::process::KILL_GRACE;
use crate::serve::{Runnable, become_worker};
use accelmon_core::Moment;
use anyhow::{Context, anyhow, bail};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, getpid, getrlimit, set_child_subreaper, setrlimit, setsid};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitStatus;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};

pub(super) const ROLE_NAME: &str = "command";
const ENVIRONMENT: [(&str, &str); 2] =
    [("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"), ("LC_ALL", "C.UTF-8")];
/// The daemon raises its own limit, which would break programs that use `select`.
const USUAL_OPEN_FILES: u64 = 1024;

pub(super) type Reply = Result<CommandOutput, String>;

/// `accelmon worker command`.
pub struct KeeperRole;

impl Runnable for KeeperRole {
    fn has_name(&self, name: &str) -> bool {
        name == ROLE_NAME
    }

    fn run(&self) -> anyhow::Result<()> {
        let socket = become_worker()?;
        let mut channel = Channel::new(socket.try_clone()?);
        let (command, input): (CommandLine, Vec<u8>) = channel.receive(Moment::NEVER)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let outcome = runtime.block_on(supervise(&command, &input, socket.into()));
        // The reply goes first, since a child that is stuck in the kernel may never end.
        let reply: Reply = outcome.map_err(|error| format!("{error:#}"));
        channel.send(&reply, Moment::now() + KILL_GRACE).ok();
        descendants::end_all();
        Ok(())
    }
}

async fn supervise(command: &CommandLine, input: &[u8], socket: UnixStream) -> anyhow::Result<CommandOutput> {
    command.check()?;
    isolate().context("cannot prepare its process")?;
    socket.set_nonblocking(true)?;
    let mut daemon = tokio::net::UnixStream::from_std(socket)?;
    let mut child_signals = signal(SignalKind::child())?;
    // Whoever stops every accelmon process by name must not leave the program running.
    let mut terminate = signal(SignalKind::terminate())?;
    let (mut stdout, stdout_writer) = Capture::new()?;
    let (mut stderr, stderr_writer) = Capture::new()?;
    let program = start(command, input, stdout_writer, stderr_writer)?;
    let status = loop {
        tokio::select! {
            _ = child_signals.recv() => {
                if let Some(status) = reap(program) {
                    break status;
                }
            }
            () = stdout.read_some(), if stdout.is_open => {}
            () = stderr.read_some(), if stderr.is_open => {}
            // The daemon sends nothing more, so this is its hanging up or its death.
            _ = daemon.read_u8() => bail!("it was cancelled"),
            _ = terminate.recv() => bail!("its worker was told to stop"),
        }
    };
    let Some(code) = status.code() else { bail!("it was ended by {status}") };
    let stdout = stdout.finish();
    let stderr = stderr.finish();
    let truncated = stdout.is_truncated || stderr.is_truncated;
    Ok(CommandOutput { exit_code: code as u8, stdout: stdout.bytes, stderr: stderr.bytes, truncated })
}

/// Sheds what a program would otherwise inherit from the daemon.
fn isolate() -> io::Result<()> {
    // In a session of its own, the program has no terminal.
    setsid()?;
    // Orphans become children of this process, so none gets away by forking twice.
    set_child_subreaper(Some(getpid()))?;
    rustix::thread::clear_ambient_capability_set()?;
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.current.min(Some(USUAL_OPEN_FILES)), ..files })?;
    // Whoever started the daemon may have left descriptors open.
    for entry in fs::read_dir("/proc/self/fd")? {
        let number = entry?.file_name().to_string_lossy().parse().unwrap_or(0);
        if number > libc::STDERR_FILENO {
            // SAFETY: this only sets a flag, and fails if the descriptor is not open.
            #[allow(unsafe_code)]
            unsafe {
                libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC)
            };
        }
    }
    Ok(())
}

fn start(command: &CommandLine, input: &[u8], stdout: OwnedFd, stderr: OwnedFd) -> anyhow::Result<Pid> {
    // With a file in place of a pipe, it does not matter whether or when the program reads.
    let stdin = File::from(memfd_create("input", MemfdFlags::CLOEXEC).context("cannot hold its input")?);
    stdin.write_all_at(input, 0).context("cannot hold its input")?;
    let mut process = command.to_process();
    process.env_clear().envs(ENVIRONMENT).current_dir("/");
    process.stdin(stdin).stdout(stdout).stderr(stderr);
    // Scripts clean up with `kill 0`, which must not reach this process.
    process.process_group(0);
    let shown = command.program().display();
    match process.spawn() {
        Ok(child) => Ok(Pid::from_child(&child)),
        // The program itself has just been found.
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("the interpreter that {shown} names is missing"),
        Err(error) => Err(anyhow!("cannot start {shown}: {error}")),
    }
}

/// Reaps the children that have ended, and returns the program's status if it is among them.
fn reap(program: Pid) -> Option<ExitStatus> {
    while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
        if pid == program {
            return Some(ExitStatus::from_raw(status.as_raw()));
        }
    }
    None
}

/// One of the program's streams. What passes the limit is read and dropped, so that the program can finish.
struct Capture {
    pipe: pipe::Receiver,
    captured: Captured,
    is_open: bool,
}

impl Capture {
    fn new() -> io::Result<(Self, OwnedFd)> {
        let (writer, pipe) = pipe::pipe()?;
        Ok((Self { pipe, captured: Captured::default(), is_open: true }, writer.into_blocking_fd()?))
    }

    async fn read_some(&mut self) {
        let mut chunk = [0; 16 << 10];
        let count = self.pipe.read(&mut chunk).await.unwrap_or(0);
        self.keep(&chunk[..count]);
    }

    /// Takes what is in the pipe, without waiting for its end, since a child that was left behind may hold it open.
    fn finish(mut self) -> Captured {
        let mut chunk = [0; 16 << 10];
        while self.is_open && !self.captured.is_truncated {
            let count = rustix::io::read(&self.pipe, &mut chunk).unwrap_or(0);
            self.keep(&chunk[..count]);
        }
        self.captured
    }

    fn keep(&mut self, chunk: &[u8]) {
        self.captured.keep(chunk);
        self.is_open = !chunk.is_empty();
    }
}
