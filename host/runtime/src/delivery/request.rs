//! Posts a parcel.

use super::Refusal;
use super::output::{Endpoint, Login};
use super::spool::Parcel;
use crate::text::clip;
use anyhow::{Context, ensure};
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

/// Keeps its connection for as long as the trusted certificates stay the same.
#[derive(Default)]
pub struct Poster(Option<(Option<String>, Agent)>);

impl Poster {
    pub fn post(&mut self, endpoint: &Endpoint, parcel: &Parcel) -> Result<(), Refusal> {
        let mut request = Request::post(url(&endpoint.url, parcel));
        for (name, value) in parcel.headers.iter().filter(|(name, _)| !endpoint.headers.contains_key(name)) {
            request = request.header(name, value);
        }
        let mut request = request.body(parcel.body.as_slice()).context("cannot make the request")?;
        request.headers_mut().extend(endpoint.headers.clone());
        let mut secrets = vec![endpoint.url.query().unwrap_or_default().to_owned()];
        if let Some(login) = &endpoint.login {
            request.headers_mut().insert(AUTHORIZATION, authorization(login, &mut secrets)?);
        }
        let agent = self.agent(endpoint)?;
        let request = agent.configure_request(request).timeout_global(Some(endpoint.timeout)).build();
        let mut response = agent.run(request).map_err(|error| anyhow::anyhow!(hide(&error.to_string(), &secrets)))?;
        let mut reply = Vec::new();
        response.body_mut().as_reader().take(MAX_REPLY_BYTES).read_to_end(&mut reply).ok();
        let status = response.status();
        if status.is_success() {
            return Ok(());
        }
        // A reply may quote the request, and need not do so word for word where it is about the login.
        let explained = status.is_client_error() && !matches!(status.as_u16(), 401 | 403 | 404 | 407);
        let reply = clip(hide(&String::from_utf8_lossy(&reply), &secrets).trim(), 200);
        let message = match () {
            () if status.is_redirection() => format!("the receiver answered {status}, and redirects are not followed"),
            () if explained && !reply.is_empty() => format!("the receiver answered {status}: {reply}"),
            () => format!("the receiver answered {status}"),
        };
        let wait = response.headers().get(RETRY_AFTER).and_then(retry_after);
        Err(Refusal { message, is_final: parcel.final_statuses.contains(&status.as_u16()), wait })
    }

    fn agent(&mut self, endpoint: &Endpoint) -> anyhow::Result<Agent> {
        let authorities = endpoint.ca.as_ref().map(|file| file.read()).transpose()?;
        if let Some((_, agent)) = self.0.as_ref().filter(|(known, _)| *known == authorities) {
            return Ok(agent.clone());
        }
        let config = agent_config(authorities.as_deref()).context("ca_file")?;
        Ok(self.0.insert((authorities, config.build().into())).1.clone())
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

fn authorization(login: &Login, secrets: &mut Vec<String>) -> anyhow::Result<HeaderValue> {
    let (scheme, token) = match login {
        Login::Bearer(file) => ("Bearer", file.read()?),
        Login::Basic(user, file) => {
            let password = file.read()?;
            secrets.push(password.clone());
            ("Basic", BASE64_STANDARD.encode(format!("{user}:{password}")))
        }
    };
    let mut value = HeaderValue::try_from(format!("{scheme} {token}")).context("the token has more than one line")?;
    value.set_sensitive(true);
    secrets.push(token);
    Ok(value)
}

fn url(base: &Uri, parcel: &Parcel) -> String {
    let whole = base.to_string();
    if parcel.main_path.is_empty() && parcel.path.is_empty() {
        return whole;
    }
    let (before, query) = whole.split_at(whole.find('?').unwrap_or(whole.len()));
    let before = before.trim_end_matches('/');
    [before.strip_suffix(&parcel.main_path).unwrap_or(before), &parcel.path, query].concat()
}

fn retry_after(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?.trim();
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

fn hide(text: &str, secrets: &[String]) -> String {
    secrets
        .iter()
        .filter(|secret| !secret.is_empty())
        .fold(text.into(), |text, secret| text.replace(secret, "[hidden]"))
}
