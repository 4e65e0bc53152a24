//! Certificates for a loopback server.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

pub struct Identity {
    /// What a client must trust, as PEM.
    pub trust: String,
    pub server: Arc<ServerConfig>,
    /// The key and the certificate, as PEM.
    pub own: String,
}

impl Identity {
    /// A certificate for `name`, signed by a new CA.
    pub fn signed(name: &str) -> Identity {
        let (ca_key, key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let trust = authority(name).self_signed(&ca_key).unwrap().pem();
        let certificate =
            CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &Issuer::new(authority(name), ca_key));
        Identity::new(trust, &certificate.unwrap(), &key)
    }

    /// A certificate that is its own CA, as `openssl req -x509` makes it.
    pub fn self_signed(name: &str) -> Identity {
        let key = KeyPair::generate().unwrap();
        let certificate = authority(name).self_signed(&key).unwrap();
        Identity::new(certificate.pem(), &certificate, &key)
    }

    #[expect(deprecated, reason = "the provider that the host uses")]
    fn new(trust: String, certificate: &rcgen::Certificate, key: &KeyPair) -> Identity {
        let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let server = builder
            .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into());
        Identity { trust, server: Arc::new(server.unwrap()), own: key.serialize_pem() + &certificate.pem() }
    }
}

fn authority(name: &str) -> CertificateParams {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, "edgebus test CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}
