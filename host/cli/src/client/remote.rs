//! Another node's HTTP port, which can only be read.

use accelmon_delivery::agent_config;
use accelmon_server::token::Token;
use anyhow::{Context, anyhow, bail, ensure};
use axum::body::Body;
use axum::http::{HeaderValue, Response, StatusCode, Uri, header};
use std::path::{Path, PathBuf};
use std::time::Duration;
use ureq::Agent;

/// A request cannot be cancelled, so this bounds how long it holds a thread after its caller has given up.
const TIMEOUT: Duration = Duration::from_secs(10);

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

pub struct RemoteNode {
    /// With no `/` at its end.
    pub url: String,
    agent: Agent,
    authorization: Option<HeaderValue>,
}

impl RemoteOptions {
    /// `None` without `--url`.
    pub fn remote(&self) -> anyhow::Result<Option<RemoteNode>> {
        let Some(url) = &self.url else { return Ok(None) };
        let url = complete_url(url, self.ca.is_some())?;
        let authorities = self.ca.as_ref().map(std::fs::read_to_string).transpose().context("cannot read --ca")?;
        let config = agent_config(authorities.as_deref()).context("--ca")?.timeout_global(Some(TIMEOUT));
        let authorization = self.token_file.as_deref().map(bearer).transpose()?;
        Ok(Some(RemoteNode { url, agent: config.build().into(), authorization }))
    }
}

impl RemoteNode {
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
fn complete_url(typed: &str, has_ca: bool) -> anyhow::Result<String> {
    let scheme = if typed.contains("://") {
        ""
    } else if has_ca {
        "https://"
    } else {
        "http://"
    };
    let url = format!("{scheme}{}", typed.trim_end_matches('/'));
    let is_plain = |uri: &Uri| {
        matches!(uri.scheme_str(), Some("http" | "https"))
            && uri.host().is_some_and(|host| !host.is_empty())
            && !url.contains(['@', '?', '#'])
    };
    // The error does not quote the URL, since it may hold a password.
    let uri =
        url.parse().ok().filter(is_plain).context("--url takes http://HOST:PORT, https://HOST:PORT or HOST:PORT")?;
    ensure!(!has_ca || uri.scheme_str() == Some("https"), "--ca needs an https:// URL");
    Ok(url)
}

fn bearer(file: &Path) -> anyhow::Result<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("Bearer {}", Token::read(file)?.as_str()))?;
    value.set_sensitive(true);
    Ok(value)
}
