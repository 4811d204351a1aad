//! TLS for the RDC and HTTP ports, from files that are read again whenever a client connects.

mod pinned;

use accelmon_core::files::read_capped;
use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use pinned::PinnedVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio_rustls::{TlsAcceptor, rustls};

const MAX_FILE_BYTES: u64 = 1 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(1);

pub struct CertificateFiles {
    pub certificate: PathBuf,
    key: PathBuf,
    /// The authorities that sign clients' certificates; or if pinned, those certificates themselves.
    trusted: Option<PathBuf>,
    pinned: bool,
    /// For ALPN.
    protocol: &'static [u8],
}

impl CertificateFiles {
    /// Where RDC's scripts put them under `folder`.
    pub fn for_rdc(folder: &Path, pinned: bool) -> Self {
        let names = if pinned {
            ["server/rdc_server.crt", "server/private/rdc_server.key", "client/rdc_client.crt"]
        } else {
            ["server/certs/rdc_server_cert.pem", "server/private/rdc_server_cert.key", "client/certs/rdc_cacert.pem"]
        };
        let [certificate, key, trusted] = names.map(|name| folder.join(name));
        Self { certificate, key, trusted: Some(trusted), pinned, protocol: b"h2" }
    }

    /// Clients need no certificate.
    pub fn for_http(certificate: PathBuf, key: PathBuf) -> Self {
        Self { certificate, key, trusted: None, pinned: false, protocol: b"http/1.1" }
    }

    fn read(&self) -> anyhow::Result<PemFiles> {
        let read = |path| read_capped(path, MAX_FILE_BYTES);
        let certificate = read(self.certificate.as_path())?;
        let key = read(&self.key)?;
        Ok(PemFiles { certificate, key, trusted: self.trusted.as_deref().map_or(Ok(Vec::new()), read)? })
    }

    fn acceptor(&self, contents: &PemFiles) -> anyhow::Result<TlsAcceptor> {
        let chain = certificates(&contents.certificate, &self.certificate)?;
        // The parser's error may quote the file, so it is left out.
        let key = PrivateKeyDer::from_pem_slice(&contents.key)
            .map_err(|_| anyhow!("{} holds no unencrypted private key in PEM form", self.key.display()))?;
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds wherever a C compiler does")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut verifier = WebPkiClientVerifier::no_client_auth();
        if let Some(path) = &self.trusted {
            let trusted = certificates(&contents.trusted, path)?;
            let mut roots = RootCertStore::empty();
            for certificate in &trusted {
                roots.add(certificate.clone()).with_context(|| format!("cannot trust {}", path.display()))?;
            }
            verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
            if self.pinned {
                verifier = Arc::new(PinnedVerifier { certificates: trusted, standard: verifier });
            }
        }
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = builder.with_client_cert_verifier(verifier).with_single_cert(chain, key);
        let mut config =
            config.with_context(|| format!("cannot use {} with {}", self.certificate.display(), self.key.display()))?;
        config.alpn_protocols = vec![self.protocol.into()];
        Ok(Arc::new(config).into())
    }
}

#[derive(PartialEq)]
struct PemFiles {
    certificate: Vec<u8>,
    key: Vec<u8>,
    trusted: Vec<u8>,
}

pub struct Tls {
    files: CertificateFiles,
    acceptor: Mutex<TlsAcceptor>,
    /// Held while the files are read, so that a stalled disk costs one thread.
    last_read: Arc<tokio::sync::Mutex<LastRead>>,
}

struct LastRead {
    contents: PemFiles,
    /// The error that was last logged, so that it is not logged again for each client.
    error_message: Option<String>,
}

impl Tls {
    pub fn load(files: CertificateFiles) -> anyhow::Result<Self> {
        let contents = files.read()?;
        let acceptor = files.acceptor(&contents)?.into();
        let last_read = LastRead { contents, error_message: None };
        Ok(Self { files, acceptor, last_read: Arc::new(last_read.into()) })
    }

    /// The acceptor for the files as they are now. If they are unusable, as during a renewal, it is the last good one.
    pub(crate) async fn acceptor(self: Arc<Self>) -> TlsAcceptor {
        let tls = self.clone();
        let reloading = async {
            let mut last_read = tls.last_read.clone().lock_owned().await;
            tokio::task::spawn_blocking(move || tls.reload_and_log(&mut last_read)).await
        };
        tokio::time::timeout(READ_TIMEOUT, reloading).await.ok();
        self.acceptor.lock().clone()
    }

    fn reload_and_log(&self, last_read: &mut LastRead) {
        let error_message = self.reload(last_read).err().map(|error| format!("{error:#}"));
        if let Some(message) = &error_message
            && error_message != last_read.error_message
        {
            tracing::warn!("the port keeps its previous certificates: {message}");
        }
        last_read.error_message = error_message;
    }

    fn reload(&self, last_read: &mut LastRead) -> anyhow::Result<()> {
        let contents = self.files.read()?;
        if contents != last_read.contents {
            let acceptor = self.files.acceptor(&contents)?;
            *self.acceptor.lock() = acceptor;
            last_read.contents = contents;
            tracing::info!("the certificate {} has been reloaded", self.files.certificate.display());
        }
        Ok(())
    }
}

fn certificates(pem: &[u8], path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok().filter(|all| !all.is_empty());
    all.with_context(|| format!("{} is not a list of certificates in PEM form", path.display()))
}
