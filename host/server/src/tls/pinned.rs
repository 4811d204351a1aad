//! Trust in clients' own certificates, and not in an authority.

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, SignatureScheme};
use std::sync::Arc;
use tokio_rustls::rustls;

/// Accepts exactly the listed certificates, while they are in date.
#[derive(Debug)]
pub struct PinnedVerifier {
    pub certificates: Vec<CertificateDer<'static>>,
    pub standard: Arc<dyn ClientCertVerifier>,
}

impl ClientCertVerifier for PinnedVerifier {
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
        // The standard check refuses a self-signed certificate that calls itself an authority. It looks at the dates
        // first, though, so we use it for those and ignore its other errors.
        match self.standard.verify_client_cert(offered, &[], now) {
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
        self.standard.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.standard.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}
