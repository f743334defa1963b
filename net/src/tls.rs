//! TLS 1.3 that accepts one known certificate and no other.

use std::sync::{Arc, LazyLock};

use quinn_proto::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{CryptoProvider, ring as provider},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
    sign::{CertifiedKey, SingleCertAndKey},
};

use crate::{
    Error, Identity,
    identity::{Fingerprint, fingerprint},
};

/// Certificates are pinned, so the name that a client asks for is only a formality.
pub(crate) const SERVER_NAME: &str = "rankwise";

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    // It warns of having no post-quantum key exchange.
    #[allow(deprecated)]
    let defaults = provider::default_provider();
    // Its first choice, P-384, would take a tenth of a local job's start.
    let kx_groups = vec![provider::kx_group::X25519];
    Arc::new(CryptoProvider { cipher_suites: vec![fastest_aes()], kx_groups, ..defaults })
});

/// The cipher sets the speed on a local network. AWS-LC's is the faster only where it can use AVX-512.
fn fastest_aes() -> rustls::SupportedCipherSuite {
    #[cfg(all(target_arch = "x86_64", not(windows)))]
    if is_x86_feature_detected!("avx512vl") && is_x86_feature_detected!("vaes") {
        return rustls::crypto::aws_lc_rs::cipher_suite::TLS13_AES_128_GCM_SHA256;
    }
    provider::cipher_suite::TLS13_AES_128_GCM_SHA256
}

/// Makes the TLS settings of one process's connections.
#[derive(Clone)]
pub(crate) struct Tls(Arc<SingleCertAndKey>);

impl Tls {
    pub fn new(identity: &Identity) -> Result<Self, Error> {
        let key =
            CertifiedKey::from_der(vec![identity.certificate.clone()], identity.key.clone_key(), &PROVIDER);
        Ok(Self(Arc::new(key.map_err(Error::tls)?.into())))
    }

    /// Without a fingerprint any server will do, and must then prove itself in another way.
    pub fn client(&self, server: Option<Fingerprint>) -> quinn_proto::ClientConfig {
        let mut config = rustls::ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("the provider has a TLS 1.3 suite")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Pinned(server)))
            .with_client_cert_resolver(self.0.clone());
        config.resumption = rustls::client::Resumption::disabled();
        quinn_proto::ClientConfig::new(Arc::new(
            QuicClientConfig::try_from(config).expect("it has QUIC's suite"),
        ))
    }

    /// Without a fingerprint any client may connect, and must then prove itself in another way.
    pub fn server(&self, client: Option<Fingerprint>) -> quinn_proto::ServerConfig {
        let builder = rustls::ServerConfig::builder_with_provider(PROVIDER.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("the provider has a TLS 1.3 suite");
        let builder = match client {
            Some(client) => builder.with_client_cert_verifier(Arc::new(Pinned(Some(client)))),
            None => builder.with_no_client_auth(),
        };
        let mut config = builder.with_cert_resolver(self.0.clone());
        // A resumed session would skip the check of the certificate.
        config.send_tls13_tickets = 0;
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        let config = QuicServerConfig::try_from(config).expect("it has QUIC's suite");
        quinn_proto::ServerConfig::with_crypto(Arc::new(config))
    }
}

#[derive(Debug)]
struct Pinned(Option<Fingerprint>);

impl Pinned {
    fn check(&self, certificate: &CertificateDer<'_>) -> Result<(), rustls::Error> {
        let known = self.0.is_none_or(|pinned| fingerprint(certificate) == pinned);
        known.then_some(()).ok_or(CertificateError::UnknownIssuer.into())
    }
}

/// The methods that the client's and the server's verifier have in common.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            Err(rustls::PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            certificate: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, rustls::Error> {
            let algorithms = &PROVIDER.signature_verification_algorithms;
            rustls::crypto::verify_tls13_signature(message, certificate, signed, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }
    };
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.check(certificate).map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for Pinned {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        self.check(certificate).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!();
}
