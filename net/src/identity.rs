//! A process's key and certificate.

use ring::{
    digest,
    rand::{SecureRandom, SystemRandom},
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::Error;

/// The SHA-256 hash of a certificate, by which peers know its owner.
pub type Fingerprint = [u8; 32];

/// A key that never leaves its process, and a certificate for it.
#[derive(Debug)]
pub struct Identity {
    pub(crate) certificate: CertificateDer<'static>,
    pub(crate) key: PrivateKeyDer<'static>,
}

impl Identity {
    /// Makes a new one.
    pub fn generate() -> Result<Self, Error> {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).map_err(Error::tls)?;
        let certificate = rcgen::CertificateParams::default().self_signed(&key).map_err(Error::tls)?;
        Ok(Self { certificate: certificate.into(), key: key.into() })
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        fingerprint(&self.certificate)
    }
}

pub(crate) fn fingerprint(bytes: &[u8]) -> Fingerprint {
    digest::digest(&digest::SHA256, bytes).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Error::tls("the system has no randomness"))?;
    Ok(bytes)
}
