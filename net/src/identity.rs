//! A process's key and certificate.

use ring::{
    digest,
    rand::{SecureRandom, SystemRandom},
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use zeroize::Zeroizing;

use crate::Error;

/// What comes before an Ed25519 key's 32 bytes, by RFC 8410.
const ED25519_PKCS8: &[u8] = &[0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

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
        Self::from_seed(&Zeroizing::new(random()?))
    }

    /// Makes the one that has this private key.
    pub fn from_seed(seed: &[u8; 32]) -> Result<Self, Error> {
        let document = Zeroizing::new([ED25519_PKCS8, seed].concat());
        let key = rcgen::KeyPair::from_pkcs8_der_and_sign_algo(&document[..].into(), &rcgen::PKCS_ED25519)
            .map_err(Error::tls)?;
        let certificate = rcgen::CertificateParams::default().self_signed(&key).map_err(Error::tls)?;
        Ok(Self { certificate: certificate.into(), key: key.into() })
    }

    /// Seeds the choices of one member's QUIC endpoint, which nobody else can then foresee.
    pub(crate) fn seed_for(&self, member: usize) -> [u8; 32] {
        fingerprint(&Zeroizing::new([b"endpoint", self.key.secret_der(), &member.to_le_bytes()].concat()))
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        fingerprint(&self.certificate)
    }
}

pub(crate) fn fingerprint(bytes: &[u8]) -> Fingerprint {
    digest::digest(&digest::SHA256, bytes).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

pub(crate) fn first_word(hash: &Fingerprint) -> u64 {
    u64::from_le_bytes(*hash.first_chunk().expect("a hash has eight bytes"))
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Error::tls("the system has no randomness"))?;
    Ok(bytes)
}
