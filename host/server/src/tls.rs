//! TLS for the RDC and HTTP ports, from files that are read again whenever a client connects.

use anyhow::{Context, anyhow, ensure};
use parking_lot::Mutex;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, RootCertStore, ServerConfig, SignatureScheme,
};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio_rustls::{TlsAcceptor, rustls};

const MAX_FILE_BYTES: u64 = 1 << 20;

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

    fn read(&self) -> anyhow::Result<Contents> {
        let (certificate, key) = (read(&self.certificate)?, read(&self.key)?);
        Ok(Contents { certificate, key, trusted: self.trusted.as_deref().map_or(Ok(Vec::new()), read)? })
    }

    fn acceptor(&self, contents: &Contents) -> anyhow::Result<TlsAcceptor> {
        let chain = certificates(&contents.certificate, &self.certificate)?;
        // The parser's error may quote the file, so it is left out.
        let key = PrivateKeyDer::from_pem_slice(&contents.key)
            .map_err(|_| anyhow!("{} holds no unencrypted private key in PEM form", self.key.display()))?;
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds wherever a C compiler does")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut verifier = WebPkiClientVerifier::no_client_auth();
        if let Some(path) = &self.trusted {
            let (trusted, mut roots) = (certificates(&contents.trusted, path)?, RootCertStore::empty());
            for certificate in &trusted {
                roots.add(certificate.clone()).with_context(|| format!("cannot trust {}", path.display()))?;
            }
            verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?;
            if self.pinned {
                verifier = Arc::new(Pinned { certificates: trusted, usual: verifier });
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
struct Contents {
    certificate: Vec<u8>,
    key: Vec<u8>,
    trusted: Vec<u8>,
}

pub struct Tls {
    files: CertificateFiles,
    current: Mutex<Current>,
}

struct Current {
    contents: Contents,
    acceptor: TlsAcceptor,
    last_complaint: String,
}

impl Tls {
    pub fn load(files: CertificateFiles) -> anyhow::Result<Self> {
        let contents = files.read()?;
        let current = Current { acceptor: files.acceptor(&contents)?, contents, last_complaint: String::new() };
        Ok(Self { files, current: Mutex::new(current) })
    }

    /// Blocks on the files. While they are unusable, as halfway through a renewal, the last good ones serve.
    pub(crate) fn acceptor(&self) -> TlsAcceptor {
        let current = &mut *self.current.lock();
        let complaint = self.reload(current).err().map(|error| format!("{error:#}")).unwrap_or_default();
        if !complaint.is_empty() && complaint != current.last_complaint {
            tracing::warn!("the port keeps its previous certificates: {complaint}");
        }
        current.last_complaint = complaint;
        current.acceptor.clone()
    }

    fn reload(&self, current: &mut Current) -> anyhow::Result<()> {
        let contents = self.files.read()?;
        if contents != current.contents {
            (current.acceptor, current.contents) = (self.files.acceptor(&contents)?, contents);
            tracing::info!("{} and its kin have been reloaded", self.files.certificate.display());
        }
        Ok(())
    }
}

pub(crate) fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "{} is larger than {MAX_FILE_BYTES} bytes", path.display());
    Ok(bytes)
}

fn certificates(pem: &[u8], path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok().filter(|all| !all.is_empty());
    all.with_context(|| format!("{} is not a list of certificates in PEM form", path.display()))
}

/// Accepts exactly the listed certificates, while they are in date.
#[derive(Debug)]
struct Pinned {
    certificates: Vec<CertificateDer<'static>>,
    usual: Arc<dyn ClientCertVerifier>,
}

impl ClientCertVerifier for Pinned {
    fn verify_client_cert(
        &self,
        offered: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        use CertificateError::*;
        if !self.certificates.iter().any(|pinned| pinned == offered) {
            return Err(UnknownIssuer.into());
        }
        // The usual check refuses a self-signed certificate that calls itself an authority, but looks at dates first.
        match self.usual.verify_client_cert(offered, &[], now) {
            Err(rustls::Error::InvalidCertificate(
                untimely @ (Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. }),
            )) => Err(untimely.into()),
            _ => Ok(ClientCertVerified::assertion()),
        }
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
