//! The HTTP port, which a reload can move, secure or close.

use crate::config::{HttpSecurity, Listen, Settings};
use accelmon_server::Host;
use accelmon_server::http::{self, Security};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tracing::{info, warn};

const DEFAULT: Listen = Listen(Some(SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9477)));

#[derive(Default)]
pub struct HttpPort {
    /// `--http`, which beats the config.
    flag: Option<Listen>,
    asked: Option<SocketAddr>,
    files: HttpSecurity,
    security: Security,
    listener: Option<Arc<TcpListener>>,
    serving: JoinSet<()>,
}

impl HttpPort {
    pub fn new(flag: Option<Listen>) -> Self {
        Self { flag, ..Self::default() }
    }

    /// Takes up the settings, or on an error keeps the old ones. [`HttpPort::serve`] must follow either way.
    pub async fn configure(&mut self, settings: &Settings) -> anyhow::Result<()> {
        let files = &settings.config.http_security;
        let asked = self.flag.or(settings.config.http).unwrap_or(DEFAULT).0;
        let security = files.load()?;
        if (asked, files, &security.token) == (self.asked, &self.files, &self.security.token) {
            return Ok(());
        }
        // Connections that were let in under the old rules end here.
        self.serving.shutdown().await;
        if asked != self.asked {
            // The old address may stand in the new one's way, as 127.0.0.1 does in that of 0.0.0.0.
            let old = self.listener.take().and_then(|listener| listener.local_addr().ok());
            if let Err(error) = self.bind(asked).await {
                self.bind(old).await.inspect_err(|_| self.asked = None)?;
                return Err(error);
            }
        }
        self.asked = asked;
        self.files = files.clone();
        self.security = security;
        Ok(())
    }

    async fn bind(&mut self, address: Option<SocketAddr>) -> anyhow::Result<()> {
        if let Some(address) = address {
            self.listener = Some(Arc::new(http::bind(address, "--http").await?));
        }
        Ok(())
    }

    /// Starts answering, unless it already does.
    pub fn serve(&mut self, host: &Arc<Host>) -> anyhow::Result<()> {
        let Some(listener) = self.listener.clone().filter(|_| self.serving.is_empty()) else { return Ok(()) };
        let address = listener.local_addr()?;
        let security = self.security.clone();
        let host = host.clone();
        if !address.ip().is_loopback() && security.token.is_some() && security.tls.is_none() {
            warn!("without TLS, the token crosses the network in the clear");
        }
        info!("metrics are at {}://{address}/metrics", if security.tls.is_some() { "https" } else { "http" });
        self.serving.spawn(async move { http::serve(&listener, security, host).await });
        Ok(())
    }
}
