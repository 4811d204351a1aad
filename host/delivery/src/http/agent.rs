//! The HTTP client, with its trusted authorities, its own certificate and its proxy.

use super::login::basic_token;
use super::{KeyReader, parse_url};
use crate::credential::Credential;
use anyhow::{Context, anyhow, ensure};
use http::Uri;
use parking_lot::Mutex;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;
use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, Proxy};

/// Keeps one client, and so its connections, for as long as the files that it was made from stay the same.
pub struct AgentCache {
    authorities: Option<Credential>,
    certificate: Option<Credential>,
    key: Option<Credential>,
    proxy: Option<Uri>,
    proxy_username: String,
    proxy_password: Option<Credential>,
    latest: Mutex<Option<(FileContents, Agent)>>,
}

#[derive(PartialEq)]
struct FileContents {
    authorities: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
    proxy_password: Option<String>,
}

impl AgentCache {
    pub(super) fn new(reader: &KeyReader) -> anyhow::Result<Self> {
        let KeyReader { keys, table, .. } = reader;
        let lacks_certificate = keys.client_key_file.is_some() && keys.client_certificate_file.is_none();
        ensure!(!lacks_certificate, "{table}.client_key_file: it needs a client_certificate_file");
        let has_login = keys.proxy_username.is_some();
        ensure!(
            has_login == keys.proxy_password_file.is_some() && (keys.proxy.is_some() || !has_login),
            "[{table}] takes proxy alone, or with both proxy_username and proxy_password_file"
        );
        let proxy = keys.proxy.as_deref().map(|url| parse_url(url, "proxy_username and proxy_password_file"));
        let cache = Self {
            authorities: reader.optional_credential("ca_file", &keys.ca_file)?,
            certificate: reader.optional_credential("client_certificate_file", &keys.client_certificate_file)?,
            key: reader.optional_credential("client_key_file", &keys.client_key_file)?,
            proxy: proxy.transpose().with_context(|| format!("{table}.proxy"))?,
            proxy_username: keys.proxy_username.clone().unwrap_or_default(),
            proxy_password: reader.optional_credential("proxy_password_file", &keys.proxy_password_file)?,
            latest: Mutex::default(),
        };
        cache.current(&mut Vec::new()).with_context(|| table.to_string())?;
        Ok(cache)
    }

    /// Adds the proxy's password to `secrets`, since a proxy's error page may repeat it.
    pub fn current(&self, secrets: &mut Vec<String>) -> anyhow::Result<Agent> {
        let read = |file: &Option<Credential>| file.as_ref().map(Credential::read).transpose();
        let contents = FileContents {
            authorities: read(&self.authorities)?,
            certificate: read(&self.certificate)?,
            key: read(&self.key)?,
            proxy_password: read(&self.proxy_password)?,
        };
        if let Some(password) = &contents.proxy_password {
            secrets.extend([basic_token(&self.proxy_username, password), password.clone()]);
        }
        let mut latest = self.latest.lock();
        if let Some((_, agent)) = latest.as_ref().filter(|(made_from, _)| *made_from == contents) {
            return Ok(agent.clone());
        }
        let agent = self.build(&contents)?;
        *latest = Some((contents, agent.clone()));
        Ok(agent)
    }

    fn build(&self, contents: &FileContents) -> anyhow::Result<Agent> {
        let roots = roots(contents.authorities.as_deref()).context("ca_file")?;
        let identity = contents.certificate.as_deref().map(|chain| {
            // One file may hold both.
            client_certificate(chain, contents.key.as_deref().unwrap_or(chain))
        });
        let tls = TlsConfig::builder().root_certs(roots).client_cert(identity.transpose()?).build();
        let proxy = self.proxy.as_ref().map(|url| self.proxy_at(url, contents.proxy_password.as_deref()));
        Ok(config_with(tls).proxy(proxy.transpose().context("proxy")?).build().into())
    }

    fn proxy_at(&self, url: &Uri, password: Option<&str>) -> anyhow::Result<Proxy> {
        let mut proxy = Proxy::builder(url.scheme_str().unwrap_or_default().try_into()?);
        proxy = proxy.host(url.host().unwrap_or_default());
        if let Some(port) = url.port_u16() {
            proxy = proxy.port(port);
        }
        if let Some(password) = password {
            proxy = proxy.username(&self.proxy_username).password(password);
        }
        Ok(proxy.build()?)
    }
}

/// How we call other servers, trusting the PEM certificates in `authorities`, or else the system's.
pub fn agent_config(authorities: Option<&str>) -> anyhow::Result<ConfigBuilder<AgentScope>> {
    Ok(config_with(TlsConfig::builder().root_certs(roots(authorities)?).build()))
}

/// Credentials are for the named host alone, so no redirect is followed, and the proxy variables are ignored.
fn config_with(tls: TlsConfig) -> ConfigBuilder<AgentScope> {
    Agent::config_builder()
        .tls_config(tls)
        .user_agent(concat!("accelmon/", env!("CARGO_PKG_VERSION")))
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
}

fn roots(authorities: Option<&str>) -> anyhow::Result<RootCerts> {
    match authorities {
        Some(pem) => Ok(RootCerts::new_with_certs(&certificates(pem)?)),
        None => Ok(RootCerts::PlatformVerifier),
    }
}

fn certificates(pem: &str) -> anyhow::Result<Vec<Certificate<'static>>> {
    let found = ureq::tls::parse_pem(pem.as_bytes()).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    let found: Vec<_> = found.collect();
    ensure!(!found.is_empty(), "it holds no PEM certificate");
    Ok(found)
}

fn client_certificate(chain: &str, key: &str) -> anyhow::Result<ClientCert> {
    let chain = certificates(chain).context("client_certificate_file")?;
    // The parser's errors may quote a line of the key.
    let no_key = || anyhow!("client_key_file: there is no PEM private key without a passphrase");
    // ureq panics at a pair that rustls refuses, such as one that is half renewed, so rustls is asked first.
    let chain_der = chain.iter().map(|certificate| certificate.der().to_vec().into()).collect();
    let key_der = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| no_key())?;
    let checked = CertifiedKey::from_der(chain_der, key_der, &rustls::crypto::aws_lc_rs::default_provider());
    checked.context("client_certificate_file: it cannot be used with its key")?;
    Ok(ClientCert::new_with_certs(&chain, PrivateKey::from_pem(key.as_bytes()).map_err(|_| no_key())?))
}
