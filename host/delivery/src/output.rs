//! A sidecar's `[output]`: where a sink's bytes go.

pub use crate::http::headers::{header_map, header_value};

use crate::credential::path_inside;
use crate::http::HttpServer;
use crate::keys::DestinationKeys;
use crate::program::Program;
use crate::socket::{Socket, SocketAddress};
use accelmon_worker::command::{CommandLine, ProgramPolicy};
use anyhow::{Context, bail, ensure};
use bytesize::ByteSize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const DEFAULT_SPOOL: ByteSize = ByteSize::mib(256);
const DEFAULT_ROTATE_AT: ByteSize = ByteSize::mib(64);
const DEFAULT_KEPT_FILES: u32 = 5;
const MAX_KEPT_FILES: u32 = 1000;

pub type Output = DestinationKeys;

/// What the main config allows any sidecar's `[output]`.
#[derive(Clone, Debug)]
pub struct OutputPolicy {
    /// The folder in which a sidecar may name credentials.
    pub credentials: PathBuf,
    /// The folder in which a sink may write files.
    pub output: PathBuf,
    /// The limit for a sink's spool, and again for its files.
    pub disk: ByteSize,
    pub programs: ProgramPolicy,
    /// The Unix sockets to which a sink may write.
    pub sockets: Vec<PathBuf>,
}

/// An [`Output`] that has been checked.
#[derive(Clone)]
pub enum Destination {
    Http(Arc<HttpServer>),
    Socket(Socket),
    Program(Program),
    File(RotatedFile),
}

#[derive(Clone)]
pub struct RotatedFile {
    pub path: PathBuf,
    pub rotate_at: u64,
    pub keep: u32,
}

impl Output {
    pub fn spool_limit(&self) -> ByteSize {
        self.spool.unwrap_or(DEFAULT_SPOOL)
    }

    pub fn destination(&self, policy: &OutputPolicy) -> anyhow::Result<Destination> {
        let most = policy.disk;
        ensure!(
            self.spool_limit() <= most,
            "output.spool: the most is {most}; raise disk in [plugin_policy] of the main config"
        );
        for (key, size) in [("spool", self.spool), ("rotate_at", self.rotate_at)] {
            ensure!(
                size != Some(ByteSize(0)),
                "output.{key}: 0 does not lift the limit; write a size such as \"64MiB\""
            );
        }
        ensure!(self.methods.is_none(), "output.methods: only [endpoints] takes it, since a sink always posts");
        match (&self.url, &self.file, &self.command) {
            (Some(url), None, None) => self.url_destination(url, policy),
            (None, Some(file), None) => self.rotated_file(file, policy).map(Destination::File),
            (None, None, Some(words)) => {
                self.refuse_http_keys()?;
                let command = CommandLine::new(words, &policy.programs).context("output.command")?;
                Ok(Destination::Program(Program { command, timeout: self.timeout("output")? }))
            }
            _ => bail!("[output] needs either url or file or command"),
        }
    }

    fn url_destination(&self, url: &str, policy: &OutputPolicy) -> anyhow::Result<Destination> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let address = match scheme.to_lowercase().as_str() {
            "http" | "https" => {
                return Ok(Destination::Http(HttpServer::new(self, "output", &policy.credentials)?.into()));
            }
            "tcp" => SocketAddress::host_and_port(rest).map(SocketAddress::Tcp),
            "udp" => SocketAddress::host_and_port(rest).map(SocketAddress::Udp),
            "unix" => SocketAddress::unix(rest, &policy.sockets),
            _ => bail!("output.url: it must be a URL that starts with http://, https://, tcp://, udp:// or unix://"),
        };
        let address = address.context("output.url")?;
        self.refuse_http_keys()?;
        Ok(Destination::Socket(Socket {
            address,
            datagram_bytes: self.datagram_bytes,
            timeout: self.timeout("output")?,
        }))
    }

    /// Ignoring them would send in the clear, or without a login, what the operator believes to be protected.
    fn refuse_http_keys(&self) -> anyhow::Result<()> {
        match self.first_http_key() {
            Some(key) => bail!("output.{key}: only an http:// or https:// URL takes it"),
            None => Ok(()),
        }
    }

    fn rotated_file(&self, file: &Path, policy: &OutputPolicy) -> anyhow::Result<RotatedFile> {
        // A URL can hold a secret, and a file's name is shown to every user.
        ensure!(!file.to_string_lossy().contains("://"), "output.file: a URL goes under the key url");
        let path = path_inside(&policy.output, file).context("output.file")?;
        let rotate_at = self.rotate_at.unwrap_or(DEFAULT_ROTATE_AT).0;
        let keep = self.keep_files.unwrap_or(DEFAULT_KEPT_FILES);
        ensure!(keep <= MAX_KEPT_FILES, "output.keep_files: the most is {MAX_KEPT_FILES}");
        let most = policy.disk;
        let total = rotate_at.saturating_mul(u64::from(keep) + 1);
        ensure!(total <= most.0, "output: its files could take more than {most}; raise disk in [plugin_policy]");
        Ok(RotatedFile { path, rotate_at, keep })
    }
}

impl Destination {
    /// The destination as any user may see it. A URL's path and query, and a command's arguments, may be secret.
    pub fn shown(&self) -> String {
        match self {
            Self::Http(server) => server.origin(),
            Self::Socket(socket) => socket.address.to_string(),
            Self::Program(program) => format!("the command {}", program.command.program().display()),
            Self::File(file) => file.path.display().to_string(),
        }
    }
}
