//! Secrets, the keys that derive from them, and the files that hold them.

use std::{
    fmt,
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use data_encoding::HEXLOWER;
use ring::hmac;
use serde::{Deserialize, Serialize};
use zeroize::{Zeroize, Zeroizing};

use crate::{
    Error,
    identity::{fingerprint, random},
};

/// The lengths that a secret's text may have.
const TEXT: std::ops::RangeInclusive<usize> = 32..=4096;

/// 256 bits that admit whoever knows them. They are kept out of logs.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret([u8; 32]);

impl Secret {
    /// Makes a new one.
    pub fn generate() -> Result<Self, Error> {
        random().map(Self)
    }

    /// Writes a new one to a file, which must not exist, and which only its owner can read.
    pub fn create_file(path: &Path) -> Result<(), Error> {
        let (text, mut options) = (Zeroizing::new(HEXLOWER.encode(&Self::generate()?.0)), File::options());
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let written =
            options.write(true).create_new(true).open(path).and_then(|mut file| writeln!(file, "{}", *text));
        written.map_err(|error| Error::SecretFile { path: path.into(), problem: error.to_string() })
    }

    /// Reads a file that holds one word of at least 32 characters, and is closed to all but its owner and group.
    pub fn read_file(path: &Path) -> Result<Self, Error> {
        let read = || {
            let (file, mut text) = (File::open(path)?, Zeroizing::new(String::new()));
            #[cfg(unix)]
            if std::os::unix::fs::MetadataExt::mode(&file.metadata()?) & 0o006 != 0 {
                return Err(io::Error::other("other users can use it; close it with chmod 600"));
            }
            file.take(2 * *TEXT.end() as u64).read_to_string(&mut text)?;
            let word = text.trim_start_matches('\u{feff}').trim();
            let secret = TEXT.contains(&word.len()).then(|| Self::from_text(word.as_bytes()));
            secret.ok_or_else(|| io::Error::other("it must hold 32 to 4096 characters"))
        };
        read().map_err(|error| Error::SecretFile { path: path.into(), problem: error.to_string() })
    }

    /// Another secret, which is the same for one `purpose` and tells nothing of this one.
    #[must_use]
    pub fn derive(&self, purpose: &[u8]) -> Self {
        Self(hmac::sign(&self.key(), purpose).as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }

    pub(crate) fn from_text(text: &[u8]) -> Self {
        Self(fingerprint(text))
    }

    pub(crate) fn key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, &self.0)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

impl Drop for Secret {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}
