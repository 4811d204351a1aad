//! Posts a batch.

use super::batch::EncodedBatch;
use super::output::{Endpoint, Login};
use super::sender::DeliveryError;
use super::spool::DropCause;
use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, RETRY_AFTER};
use http::{HeaderValue, Request, Uri};
use std::io::Read;
use std::time::{Duration, SystemTime};
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

const MAX_REPLY_BYTES: u64 = 4096;

/// An HTTP client that keeps its connection for as long as the trusted certificates stay the same.
#[derive(Default)]
pub struct HttpPoster {
    agent: Option<Agent>,
    /// The contents of `ca_file` with which `agent` was made.
    authorities: Option<String>,
}

impl HttpPoster {
    pub fn post(&mut self, endpoint: &Endpoint, batch: &EncodedBatch) -> Result<(), DeliveryError> {
        let mut request = Request::post(url(&endpoint.url, batch));
        for (name, value) in batch.headers.iter().filter(|(name, _)| !endpoint.headers.contains_key(name)) {
            request = request.header(name, value);
        }
        let mut request = request.body(batch.body.as_slice()).context("cannot make the request")?;
        request.headers_mut().extend(endpoint.headers.clone());
        if let Some(login) = &endpoint.login {
            request.headers_mut().insert(AUTHORIZATION, authorization(login)?);
        }
        let agent = self.agent(endpoint)?;
        let request = agent.configure_request(request).timeout_global(Some(endpoint.timeout)).build();
        let mut response = agent.run(request).map_err(describe)?;
        let mut reply = Vec::new();
        response.body_mut().as_reader().take(MAX_REPLY_BYTES).read_to_end(&mut reply).ok();
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        let note = if status.is_redirection() { ", and redirects are not followed" } else { "" };
        let is_final = batch.final_statuses.contains(&status.as_u16()) && !is_about_destination(status.as_u16());
        Err(DeliveryError {
            message: format!("the receiver answered {status}{note}"),
            drop_cause: is_final.then_some(DropCause::Refused),
            retry_after: response.headers().get(RETRY_AFTER).and_then(retry_after),
            reply,
        })
    }

    fn agent(&mut self, endpoint: &Endpoint) -> anyhow::Result<Agent> {
        let authorities = endpoint.ca.as_ref().map(|file| file.read()).transpose()?;
        if let Some(agent) = &self.agent
            && self.authorities == authorities
        {
            return Ok(agent.clone());
        }
        let agent: Agent = agent_config(authorities.as_deref()).context("ca_file")?.build().into();
        self.agent = Some(agent.clone());
        self.authorities = authorities;
        Ok(agent)
    }
}

/// How we call other servers. Credentials are for the named host alone, so there is no proxy and no redirect.
pub fn agent_config(authorities: Option<&str>) -> anyhow::Result<ConfigBuilder<AgentScope>> {
    let roots = authorities.map_or(Ok(RootCerts::PlatformVerifier), certificates)?;
    Ok(Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(roots).build())
        .user_agent(concat!("accelmon/", env!("CARGO_PKG_VERSION")))
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false))
}

fn certificates(pem: &str) -> anyhow::Result<RootCerts> {
    let found = ureq::tls::parse_pem(pem.as_bytes()).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    let found: Vec<_> = found.collect();
    ensure!(!found.is_empty(), "it holds no PEM certificate");
    Ok(RootCerts::new_with_certs(&found))
}

fn authorization(login: &Login) -> anyhow::Result<HeaderValue> {
    let (scheme, token) = match login {
        Login::Bearer(file) => ("Bearer", file.read()?),
        Login::Basic(user, file) => {
            let password = file.read()?;
            ("Basic", BASE64_STANDARD.encode(format!("{user}:{password}")))
        }
    };
    let mut value = HeaderValue::try_from(format!("{scheme} {token}")).context("the token has more than one line")?;
    value.set_sensitive(true);
    Ok(value)
}

/// The configured URL. If the sink gives this batch a path, that takes the place of its main path at the end of the URL.
fn url(base: &Uri, batch: &EncodedBatch) -> String {
    let whole = base.to_string();
    if batch.main_path.is_empty() && batch.path.is_empty() {
        return whole;
    }
    let (before, query) = whole.split_at(whole.find('?').unwrap_or(whole.len()));
    let before = before.trim_end_matches('/');
    [before.strip_suffix(&batch.main_path).unwrap_or(before), &batch.path, query].concat()
}

fn retry_after(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?.trim();
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// Whether a status points to a wrong URL, login, header or receiver. Every batch would get it, so none is dropped.
fn is_about_destination(status: u16) -> bool {
    matches!(status, 0..=399 | 401..=408 | 410 | 411 | 414 | 415 | 417 | 421 | 423..=431 | 451 | 501..=511)
}

/// The URL and the reply may hold secrets, so an error keeps its own text only if that is known to quote neither.
fn describe(error: ureq::Error) -> anyhow::Error {
    use ureq::Error::*;
    match error {
        Io(_) | Timeout(_) | HostNotFound | ConnectionFailed | Tls(_) | Rustls(_) => anyhow!("{error}"),
        BadUri(_) | Http(_) => anyhow!("the URL or a header is not valid"),
        _ => anyhow!("the receiver's answer is not valid HTTP"),
    }
}
