//! `[http_security]`.

use accelmon_server::http::Security;
use accelmon_server::tls::{CertificateFiles, Tls};
use accelmon_server::token::Token;
use serde::Deserialize;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HttpSecurity {
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
}

impl HttpSecurity {
    pub fn load(&self) -> anyhow::Result<Security> {
        let tls = match (self.certificate.clone(), self.key.clone()) {
            (Some(certificate), Some(key)) => Some(Arc::new(Tls::load(CertificateFiles::for_http(certificate, key))?)),
            (None, None) => None,
            _ => anyhow::bail!("[http_security] needs both certificate and key, or neither"),
        };
        Ok(Security { tls, token: self.token_file.as_deref().map(Token::read).transpose()? })
    }
}
