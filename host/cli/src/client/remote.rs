//! Another node's HTTP port, which can only be read.

use anyhow::{Context, anyhow, bail, ensure};
use axum::body::Body;
use axum::http::{HeaderValue, Response, StatusCode, Uri, header};
use std::path::{Path, PathBuf};
use std::time::Duration;
use ureq::Agent;
use ureq::tls::{PemItem, RootCerts, TlsConfig};

/// A request goes on after its caller has given up, and holds a thread until then.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
pub struct RemoteOptions {
    /// Follow another node: http://HOST:PORT, https://HOST:PORT or HOST:PORT
    #[arg(long, value_name = "URL", conflicts_with_all = ["demo", "root"])]
    url: Option<String>,
    /// A file that holds that node's bearer token
    #[arg(long, value_name = "FILE", requires = "url")]
    token_file: Option<PathBuf>,
    /// Trust the PEM certificates in this file, and not the system's
    #[arg(long, value_name = "FILE", requires = "url")]
    ca: Option<PathBuf>,
}

pub struct Remote {
    /// With no `/` at its end.
    pub url: String,
    agent: Agent,
    authorization: Option<HeaderValue>,
}

impl RemoteOptions {
    /// `None` without `--url`.
    pub fn remote(&self) -> anyhow::Result<Option<Remote>> {
        let Some(url) = &self.url else { return Ok(None) };
        let url = complete(url, self.ca.is_some())?;
        let roots = self.ca.as_deref().map_or(Ok(RootCerts::PlatformVerifier), authorities)?;
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .timeout_global(Some(PATIENCE))
            .http_status_as_error(false)
            // The token is for the named host alone.
            .proxy(None)
            .max_redirects(0);
        let authorization = self.token_file.as_deref().map(bearer).transpose()?;
        Ok(Some(Remote { url, agent: config.build().into(), authorization }))
    }
}

impl Remote {
    pub(super) async fn get(&self, path: &Uri) -> anyhow::Result<Response<Body>> {
        let mut request = self.agent.get(format!("{}{path}", self.url));
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let exchange = move || {
            let (head, mut body) = request.call()?.into_parts();
            Ok::<_, ureq::Error>(Response::from_parts(head, Body::from(body.read_to_vec()?)))
        };
        let response = tokio::task::spawn_blocking(exchange).await?.map_err(|error| {
            let advice = if error.to_string().contains("UnknownIssuer") { "; name its issuer with --ca" } else { "" };
            anyhow!("cannot read {}: {error}{advice}", self.url)
        })?;
        match (response.status(), &self.authorization) {
            (StatusCode::UNAUTHORIZED, Some(_)) => bail!("{} refused the token in --token-file", self.url),
            (StatusCode::UNAUTHORIZED, None) => bail!("{} needs a token; name its file with --token-file", self.url),
            _ => Ok(response),
        }
    }
}

/// A bare `HOST:PORT` is plain HTTP, unless there are certificates to trust.
fn complete(typed: &str, has_ca: bool) -> anyhow::Result<String> {
    let scheme = match () {
        () if typed.contains("://") => "",
        () if has_ca => "https://",
        () => "http://",
    };
    let url = format!("{scheme}{}", typed.trim_end_matches('/'));
    let is_plain = |uri: &Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some_and(|host| !host.is_empty())
            && !url.contains(['@', '?', '#'])
    };
    // It is not quoted, since a password may be what is wrong with it.
    let uri =
        url.parse().ok().filter(is_plain).context("--url takes http://HOST:PORT, https://HOST:PORT or HOST:PORT")?;
    ensure!(!has_ca || uri.scheme_str() == Some("https"), "--ca needs an https:// URL");
    Ok(url)
}

fn read(file: &Path) -> anyhow::Result<String> {
    std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
}

fn authorities(file: &Path) -> anyhow::Result<RootCerts> {
    let pem = read(file)?;
    let found = ureq::tls::parse_pem(pem.as_bytes())
        .filter_map(|item| if let Ok(PemItem::Certificate(certificate)) = item { Some(certificate) } else { None });
    let found: Vec<_> = found.collect();
    ensure!(!found.is_empty(), "{} holds no PEM certificate", file.display());
    Ok(RootCerts::new_with_certs(&found))
}

fn bearer(file: &Path) -> anyhow::Result<HeaderValue> {
    let text = read(file)?;
    let value = HeaderValue::try_from(format!("Bearer {}", text.trim())).ok().filter(|_| !text.trim().is_empty());
    let mut value = value.with_context(|| format!("{} must hold a token on one line", file.display()))?;
    value.set_sensitive(true);
    Ok(value)
}
