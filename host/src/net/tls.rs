//! Whom TLS connections trust.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    WantsVerifier,
};
use rustls_platform_verifier::BuilderVerifierExt;

#[derive(Clone)]
pub enum Trust {
    System,
    Given(Arc<ClientConfig>),
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but needs no C library of its own")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, Error> {
    ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}

impl Trust {
    /// Trusts the certificates in a PEM file, and no others.
    pub fn from_file(path: &Path) -> anyhow::Result<Trust> {
        let given = CertificateDer::pem_file_iter(path)?.collect::<Result<Vec<_>, _>>()?;
        anyhow::ensure!(!given.is_empty(), "it holds no certificate");
        let mut roots = RootCertStore::empty();
        given.iter().try_for_each(|certificate| roots.add(certificate.clone()))?;
        let verifier = GivenVerifier {
            chains: WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider()).build()?,
            given,
        };
        let config = builder()?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        Ok(Trust::Given(Arc::new(config.with_no_client_auth())))
    }

    pub(super) fn config(&self) -> Result<Arc<ClientConfig>, Error> {
        // Loaded on first use and shared, since the roots take memory.
        static SYSTEM: OnceLock<Arc<ClientConfig>> = OnceLock::new();
        match (self, SYSTEM.get()) {
            (Trust::Given(config), _) | (Trust::System, Some(config)) => Ok(config.clone()),
            (Trust::System, None) => {
                let config = builder()?.with_platform_verifier()?.with_no_client_auth();
                Ok(SYSTEM.get_or_init(|| Arc::new(config)).clone())
            }
        }
    }
}

/// The usual checks, but a server may also present one of the given certificates itself.
/// `openssl req -x509` marks its certificates as CAs, and webpki takes no CA for a server.
#[derive(Debug)]
struct GivenVerifier {
    chains: Arc<WebPkiServerVerifier>,
    given: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for GivenVerifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(server, intermediates, name, ocsp, now) {
            // webpki checks the dates before it gets to this.
            Err(Error::InvalidCertificate(CertificateError::Other(other)))
                if matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity))
                    && self.given.contains(server) =>
            {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(server)?, name)
                    .map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
