//! Whether and how the RDC port opens: its flags, its table in the config, and what they decide together.

use super::Listen;
use accelmon_server::http;
use accelmon_server::rdc::TestNumbers;
use accelmon_server::tls::{CertificateFiles, Tls};
use anyhow::Context;
use clap::builder::BoolishValueParser;
use serde::Deserialize;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use tokio::net::TcpListener;

const DEFAULT_PORT: u16 = 50051;
const DEFAULT_CERTIFICATES: &str = "/etc/rdc";

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RdcConfig {
    listen: Option<Listen>,
    unauth: bool,
    pub certificates: Option<PathBuf>,
    pinned: bool,
    pub test_numbers: Option<TestNumbers>,
}

#[derive(clap::Args)]
pub struct RdcFlags {
    /// Where to serve the RDC protocol, or "off" [default: 0.0.0.0:50051 given certificates, 127.0.0.1:50051 with --unauth]
    #[arg(long, env = "ACCELMON_RDC", value_name = "ADDR")]
    rdc: Option<Listen>,
    /// Only the address of --rdc, as rdcd takes it
    #[arg(long, short, value_name = "IP")]
    address: Option<IpAddr>,
    /// Only the port of --rdc, as rdcd takes it
    #[arg(long, short)]
    port: Option<u16>,
    /// Serve RDC without TLS, to anyone who can connect
    #[arg(long, short, alias = "unauth_comm", env = "ACCELMON_UNAUTH", num_args = 0..=1, require_equals = true,
          default_missing_value = "true", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    unauth: Option<bool>,
    /// The folder with RDC's certificates [default: /etc/rdc]
    #[arg(long, env = "ACCELMON_RDC_CERTIFICATES", value_name = "DIR")]
    rdc_certificates: Option<PathBuf>,
    /// Trust the clients' own certificates, not an authority
    #[arg(long, short = 'i', alias = "pinned_cert")]
    pinned: bool,
}

pub struct RdcPort {
    pub listener: TcpListener,
    pub tls: Option<Tls>,
}

impl RdcFlags {
    /// A port that was asked for must open. One that only the presence of certificates suggests need not.
    pub async fn open(&self, config: &RdcConfig) -> anyhow::Result<Option<RdcPort>> {
        let listen = self.rdc.or(config.listen);
        let has_part = self.address.is_some() || self.port.is_some();
        // Since flags beat the config, rdcd's flags open a port that the config turns off. `--rdc off` still wins.
        if matches!(if has_part { self.rdc } else { listen }, Some(Listen(None))) {
            return Ok(None);
        }
        let unauth = self.unauth.unwrap_or(config.unauth);
        let pinned = self.pinned || config.pinned;
        let usual = SocketAddr::from((if unauth { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED }, DEFAULT_PORT));
        let whole = listen.and_then(|listen| listen.0).unwrap_or(usual);
        let address = SocketAddr::new(self.address.unwrap_or(whole.ip()), self.port.unwrap_or(whole.port()));
        let folder = self.rdc_certificates.as_ref().or(config.certificates.as_ref());
        let files = CertificateFiles::for_rdc(folder.unwrap_or(&DEFAULT_CERTIFICATES.into()), pinned);

        let is_asked_for = listen.is_some() || has_part || unauth || pinned;
        if !is_asked_for && matches!(files.certificate.try_exists(), Ok(false)) {
            tracing::info!("RDC is off: there is no {}, and no --unauth", files.certificate.display());
            return Ok(None);
        }
        match RdcPort::open(address, (!unauth).then_some(files)).await {
            Err(error) if !is_asked_for => {
                tracing::warn!("RDC is off: {error:#}");
                Ok(None)
            }
            opened => opened.map(Some),
        }
    }
}

impl RdcPort {
    async fn open(address: SocketAddr, files: Option<CertificateFiles>) -> anyhow::Result<Self> {
        let tls = files.map(Tls::load).transpose().context("the RDC port needs certificates, or --unauth")?;
        Ok(Self { listener: http::bind(address, "--rdc").await?, tls })
    }

    pub fn announce(&self) -> anyhow::Result<()> {
        let address = self.listener.local_addr()?;
        match self.tls {
            Some(_) => tracing::info!("RDC is at {address} with mutual TLS"),
            None if address.ip().is_loopback() => tracing::info!("RDC is at {address} for every local user"),
            None => tracing::warn!("RDC is at {address} for anyone who can reach it"),
        }
        Ok(())
    }
}
