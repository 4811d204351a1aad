//! A sidecar's `[output]`: where a sink's bytes go.

use accelmon_core::files::read_at_most;
use accelmon_core::text::trim_secret;
use accelmon_core::units;
use anyhow::{Context, bail, ensure};
use bytesize::ByteSize;
use http::uri::Authority;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

/// Headers that only the host may set, since they steer the connection or carry credentials.
const RESERVED_HEADERS: &str = "authorization connection content-length content-security-policy content-type cookie host \
                                keep-alive location refresh set-cookie te trailer transfer-encoding upgrade";
const MAX_HEADERS: usize = 16;
const MAX_HEADER_BYTES: usize = 1024;
const MAX_KEPT_FILES: u32 = 1000;
const MAX_CREDENTIAL_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    url: Option<String>,
    headers: BTreeMap<String, String>,
    bearer_token_file: Option<PathBuf>,
    username: Option<String>,
    password_file: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    #[serde(deserialize_with = "units::duration")]
    timeout: Duration,
    file: Option<PathBuf>,
    #[serde(deserialize_with = "units::size")]
    rotate_at: ByteSize,
    keep_files: u32,
    #[serde(deserialize_with = "units::size")]
    pub spool: ByteSize,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            url: None,
            headers: BTreeMap::new(),
            bearer_token_file: None,
            username: None,
            password_file: None,
            ca_file: None,
            timeout: Duration::from_secs(30),
            file: None,
            rotate_at: ByteSize::mib(64),
            keep_files: 5,
            spool: ByteSize::mib(256),
        }
    }
}

/// What the main config allows any sidecar's `[output]`.
#[derive(Clone, Debug)]
pub struct OutputPolicy {
    /// The folder in which a sidecar may name credentials.
    pub credentials: PathBuf,
    /// The folder in which a sink may write files.
    pub output: PathBuf,
    /// The limit for a sink's spool, and again for its files.
    pub disk: ByteSize,
}

/// An [`Output`] that has been checked.
#[derive(Clone)]
pub enum Destination {
    Http(Box<Endpoint>),
    File(RotatedFile),
}

#[derive(Clone)]
pub struct Endpoint {
    pub url: Uri,
    pub headers: HeaderMap,
    pub login: Option<Login>,
    pub ca: Option<Credential>,
    pub timeout: Duration,
}

#[derive(Clone)]
pub enum Login {
    Bearer(Credential),
    Basic(String, Credential),
}

/// A file in the credentials folder. It is read at each use, so it can be replaced at any time.
#[derive(Clone)]
pub struct Credential {
    folder: PathBuf,
    path: PathBuf,
}

#[derive(Clone)]
pub struct RotatedFile {
    pub path: PathBuf,
    pub rotate_at: u64,
    pub keep: u32,
}

impl Output {
    pub fn destination(&self, policy: &OutputPolicy) -> anyhow::Result<Destination> {
        let most = policy.disk;
        ensure!(
            self.spool <= most,
            "output.spool: the most is {most}; raise disk in [plugin_policy] of the main config"
        );
        for (key, size) in [("spool", self.spool), ("rotate_at", self.rotate_at)] {
            ensure!(size.0 > 0, "output.{key}: 0 does not lift the limit; write a size such as \"64MiB\"");
        }
        match (&self.url, &self.file) {
            (Some(url), None) => {
                self.endpoint(url, &policy.credentials).map(|endpoint| Destination::Http(endpoint.into()))
            }
            (None, Some(file)) => {
                // A URL can hold a secret, and a file's name is shown to every user.
                ensure!(!file.to_string_lossy().contains("://"), "output.file: a URL goes under the key url");
                let path = path_inside(&policy.output, file).context("output.file")?;
                ensure!(self.keep_files <= MAX_KEPT_FILES, "output.keep_files: the most is {MAX_KEPT_FILES}");
                let total = self.rotate_at.0.saturating_mul(u64::from(self.keep_files) + 1);
                ensure!(
                    total <= most.0,
                    "output: its files could take more than {most}; raise disk in [plugin_policy]"
                );
                Ok(Destination::File(RotatedFile { path, rotate_at: self.rotate_at.0, keep: self.keep_files }))
            }
            _ => bail!("[output] needs either url or file"),
        }
    }

    fn endpoint(&self, url: &str, credentials: &Path) -> anyhow::Result<Endpoint> {
        // A URL can hold a secret, so no message repeats it.
        let url = url.trim().parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.context("output.url: it must be a URL that starts with http:// or https://")?;
        let has_login = url.authority().is_some_and(|authority| authority.as_str().contains('@'));
        ensure!(!has_login, "output.url: give the login as username and password_file, not in the URL");
        // With a slash in a password, the login would be taken for the host and port, which are shown.
        let has_valid_port =
            |authority: &Authority| authority.port().is_some() || authority.as_str() == authority.host();
        ensure!(url.authority().is_some_and(has_valid_port), "output.url: its port is not a number");
        ensure!(!self.timeout.is_zero(), "output.timeout: must be more than zero");
        let credential = |key: &'static str, file: &Path| {
            let credential =
                Credential { folder: credentials.into(), path: path_inside(credentials, file).context(key)? };
            credential.read().context(key).map(|_| credential)
        };
        let login = match (&self.bearer_token_file, &self.username, &self.password_file) {
            (None, None, None) => None,
            (Some(token), None, None) => Some(Login::Bearer(credential("output.bearer_token_file", token)?)),
            (None, Some(user), Some(password)) => {
                Some(Login::Basic(user.clone(), credential("output.password_file", password)?))
            }
            _ => bail!("[output] takes either bearer_token_file, or both username and password_file"),
        };
        let ca = self.ca_file.as_deref().map(|file| credential("output.ca_file", file)).transpose()?;
        let headers = header_map(self.headers.iter()).context("output.headers")?;
        Ok(Endpoint { url, headers, login, ca, timeout: self.timeout })
    }
}

impl Destination {
    /// The destination as any user may see it. A URL's path and query may be secret, so they are left out.
    pub fn shown(&self) -> String {
        match self {
            Self::Http(endpoint) => {
                let url = &endpoint.url;
                format!(
                    "{}://{}",
                    url.scheme_str().unwrap_or_default(),
                    url.authority().map_or("", |host| host.as_str())
                )
            }
            Self::File(file) => file.path.display().to_string(),
        }
    }
}

impl Credential {
    /// The file's text, without the line end and byte order mark that editors add.
    ///
    /// No error has the file's name, since the secret itself is easily pasted in its place.
    pub fn read(&self) -> anyhow::Result<String> {
        let shown = format!("the file named in {}", self.folder.display());
        let real = self.path.canonicalize().with_context(|| format!("cannot read {shown}"))?;
        ensure!(real.starts_with(self.folder.canonicalize()?), "{shown} links out of the credentials folder");
        let not_small = || format!("{shown} is not a small file");
        // Opening a FIFO would wait for a writer.
        ensure!(real.is_file(), not_small());
        let read = File::open(real).and_then(|file| read_at_most(file, MAX_CREDENTIAL_BYTES));
        let bytes = read.with_context(|| format!("cannot read {shown}"))?.with_context(not_small)?;
        let text = String::from_utf8(bytes).with_context(|| format!("cannot read {shown}"))?;
        let text = trim_secret(&text);
        ensure!(!text.is_empty(), "{shown} is empty");
        Ok(text.into())
    }
}

/// Checks the headers that a sink or its sidecar asks for.
pub fn header_map<'a>(pairs: impl ExactSizeIterator<Item = (&'a String, &'a String)>) -> anyhow::Result<HeaderMap> {
    ensure!(pairs.len() <= MAX_HEADERS, "there are more than {MAX_HEADERS} headers");
    let header = |(name, value): (&String, &String)| {
        let name = HeaderName::try_from(header_value(name)?.as_bytes()).context("a header's name is not valid")?;
        let reserved =
            RESERVED_HEADERS.split(' ').any(|known| known == name) || name.as_str().starts_with("access-control-");
        ensure!(!reserved, "there is a header {name}, which only the host may set");
        Ok((name, header_value(value)?))
    };
    pairs.map(header).collect()
}

pub fn header_value(text: &str) -> anyhow::Result<HeaderValue> {
    let value = HeaderValue::from_str(text).ok().filter(|value| value.len() <= MAX_HEADER_BYTES && text.is_ascii());
    value.context("there is a header or content type that HTTP cannot carry")
}

/// Joins `file` to `folder`, and refuses a name that leads out of it.
fn path_inside(folder: &Path, file: &Path) -> anyhow::Result<PathBuf> {
    let path = folder.join(file);
    let fits = path != folder && path.starts_with(folder) && file.components().all(|part| part != Component::ParentDir);
    ensure!(fits, "the file must lie in {}", folder.display());
    Ok(path)
}
