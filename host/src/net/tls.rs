//! Whom TLS connections trust.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore, ServerConfig,
    SignatureScheme, WantsVerifier,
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

/// What a config's `ca_file`, `cert_file` and `key_file` hold.
#[derive(Default)]
pub struct TlsFiles {
    cas: Vec<CertificateDer<'static>>,
    chain: Vec<CertificateDer<'static>>,
    key: Option<PrivateKeyDer<'static>>,
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_file_iter(path)?.collect::<Result<Vec<_>, _>>()?;
    anyhow::ensure!(!certificates.is_empty(), "it holds no certificate");
    Ok(certificates)
}

impl TlsFiles {
    pub fn read_cas(&mut self, path: &Path) -> anyhow::Result<()> {
        self.cas = certificates(path)?;
        self.roots().map(drop)
    }

    pub fn read_chain(&mut self, path: &Path) -> anyhow::Result<()> {
        certificates(path).map(|chain| self.chain = chain)
    }

    pub fn read_key(&mut self, path: &Path) -> anyhow::Result<()> {
        self.key = Some(PrivateKeyDer::from_pem_file(path).context("it needs a private key without a passphrase")?);
        Ok(())
    }

    fn roots(&self) -> anyhow::Result<Arc<RootCertStore>> {
        let mut roots = RootCertStore::empty();
        self.cas.iter().try_for_each(|certificate| roots.add(certificate.clone()))?;
        Ok(Arc::new(roots))
    }

    /// For dialling. If there are CAs, no others are trusted.
    pub fn trust(&self) -> anyhow::Result<Trust> {
        let builder = match (&self.cas[..], &self.key) {
            ([], None) => return Ok(Trust::System),
            ([], _) => builder()?.with_platform_verifier()?,
            (given, _) => {
                let chains = WebPkiServerVerifier::builder_with_provider(self.roots()?, provider()).build()?;
                builder()?
                    .dangerous()
                    .with_custom_certificate_verifier(Arc::new(GivenVerifier { chains, given: given.to_vec() }))
            }
        };
        Ok(Trust::Given(Arc::new(match &self.key {
            Some(key) => builder.with_client_auth_cert(self.chain.clone(), key.clone_key())?,
            None => builder.with_no_client_auth(),
        })))
    }

    /// For listening. If there are CAs, each client needs a certificate from one.
    pub fn server(self) -> anyhow::Result<Option<Arc<ServerConfig>>> {
        let clients = match &self.cas[..] {
            [] => WebPkiClientVerifier::no_client_auth(),
            _ => WebPkiClientVerifier::builder_with_provider(self.roots()?, provider()).build()?,
        };
        anyhow::ensure!(
            self.cas.is_empty() || self.key.is_some(),
            "clients' certificates are checked only with a `cert_file`"
        );
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        Ok(self
            .key
            .map(|key| builder.with_client_cert_verifier(clients).with_single_cert(self.chain, key))
            .transpose()?
            .map(Arc::new))
    }
}

impl Trust {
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
