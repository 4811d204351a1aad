//! A server that a sidecar names by its URL, with all that it takes to call it.

mod agent;
pub mod headers;
mod login;
mod post;

pub use agent::agent_config;

use crate::credential::Credential;
use crate::keys::DestinationKeys;
use accelmon_worker::command::timed_out;
use agent::AgentCache;
use anyhow::{Context, anyhow, ensure};
use http::{HeaderMap, Request, Response, Uri};
use login::SecretHeader;
use std::path::{Path, PathBuf};
use std::time::Duration;
use ureq::{AsSendBody, Body};

/// A shorter part of a query or a header is taken for a plain word, which a reply may well hold by itself.
pub const MIN_SECRET_PART_BYTES: usize = 8;

pub struct HttpServer {
    pub(crate) url: Uri,
    pub(crate) timeout: Duration,
    headers: HeaderMap,
    secret_headers: Vec<SecretHeader>,
    agents: AgentCache,
}

/// The keys that are being checked, and what their errors and files need.
struct KeyReader<'a> {
    keys: &'a DestinationKeys,
    /// How errors name the keys' place, such as `output`.
    table: &'a str,
    credentials: &'a Path,
}

impl KeyReader<'_> {
    fn credential(&self, key: &str, file: &Path) -> anyhow::Result<Credential> {
        Credential::new(self.credentials, file).with_context(|| format!("{}.{key}", self.table))
    }

    fn optional_credential(&self, key: &str, file: &Option<PathBuf>) -> anyhow::Result<Option<Credential>> {
        file.as_deref().map(|file| self.credential(key, file)).transpose()
    }
}

impl HttpServer {
    pub(crate) fn new(keys: &DestinationKeys, table: &str, credentials: &Path) -> anyhow::Result<Self> {
        let reader = KeyReader { keys, table, credentials };
        let url = parse_url(keys.url.as_deref().unwrap_or_default(), "username and password_file");
        Ok(Self {
            url: url.with_context(|| format!("{table}.url"))?,
            timeout: keys.timeout(table)?,
            headers: headers::header_map(keys.headers.iter()).with_context(|| format!("{table}.headers"))?,
            secret_headers: login::secret_headers(&reader)?,
            agents: AgentCache::new(&reader)?,
        })
    }

    /// The scheme, host and port, which hold no secret.
    pub(crate) fn origin(&self) -> String {
        let scheme = self.url.scheme_str().unwrap_or_default();
        let authority = self.url.authority().map_or("", |authority| authority.as_str());
        format!("{scheme}://{authority}")
    }

    /// Adds the sidecar's headers, which replace the request's own, and sends it. Also returns the secrets that it sent.
    pub(crate) fn call(
        &self,
        mut request: Request<impl AsSendBody>,
        timeout: Duration,
    ) -> anyhow::Result<(Response<Body>, Vec<String>)> {
        let mut secrets = Vec::new();
        request.headers_mut().extend(self.headers.clone());
        for header in &self.secret_headers {
            request.headers_mut().insert(header.name.clone(), header.read(&mut secrets)?);
        }
        let agent = self.agents.current(&mut secrets)?;
        let request = agent.configure_request(request).timeout_global(Some(timeout)).build();
        let response = agent.run(request).map_err(|error| describe(error, timeout))?;
        Ok((response, secrets))
    }
}

/// A URL can hold a secret, so no message repeats it.
fn parse_url(text: &str, login_keys: &str) -> anyhow::Result<Uri> {
    let url = text.trim().parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    let url = url.context("it must be a URL that starts with http:// or https://")?;
    let authority = url.authority().context("it names no host")?;
    ensure!(!authority.as_str().contains('@'), "give the login as {login_keys}, not in the URL");
    // With a slash in a password, the login would be taken for the host and port, which are shown.
    ensure!(authority.port().is_some() || authority.as_str() == authority.host(), "its port is not a number");
    Ok(url)
}

/// The URL and the reply may hold secrets, so an error keeps its own text only if that is known to quote neither.
pub(crate) fn describe(error: ureq::Error, timeout: Duration) -> anyhow::Error {
    use ureq::Error::*;
    match error {
        Timeout(_) => timed_out(timeout),
        Io(_) | Rustls(_) if error.to_string().contains("CaUsedAsEndEntity") => {
            anyhow!("the server's certificate is marked as an authority's; give it one with basicConstraints=CA:FALSE")
        }
        Io(cause) => cause.into(),
        HostNotFound | ConnectionFailed | Tls(_) | Rustls(_) => anyhow!("{error}"),
        BadUri(_) | Http(_) => anyhow!("the URL or a header is not valid"),
        ConnectProxyFailed(_) => anyhow!("the proxy refused to connect; check its login and its rules"),
        _ => anyhow!("the receiver's answer is not valid HTTP"),
    }
}
