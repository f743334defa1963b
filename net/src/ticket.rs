//! The text that admits a process to a job.

use std::{fmt, net::SocketAddr, str::FromStr};

use data_encoding::BASE32_DNSSEC;
use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

use crate::{
    Error,
    identity::{Fingerprint, fingerprint},
    io::Reach,
};

const PREFIX: &str = "rankwise1";
const CHECKSUM: usize = 4;

/// Where a job's coordinator is, how to recognise it, and the secret that it asks for.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub(crate) addresses: Vec<SocketAddr>,
    pub(crate) coordinator: Fingerprint,
    pub(crate) secret: [u8; 32],
}

impl Ticket {
    /// The ticket as one word. Whoever reads it can join the job.
    pub fn reveal(&self) -> String {
        let mut bytes = postcard::to_stdvec(self).expect("a ticket always encodes");
        bytes.extend_from_slice(&fingerprint(&bytes)[..CHECKSUM]);
        format!("{PREFIX}{}", BASE32_DNSSEC.encode(&bytes))
    }

    /// Whether the job's ranks must be reachable from other hosts.
    pub fn reach(&self) -> Reach {
        if self.addresses.iter().all(|address| address.ip().is_loopback()) {
            Reach::Host
        } else {
            Reach::Network
        }
    }
}

impl FromStr for Ticket {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text: String = text.split_whitespace().collect();
        let encoded =
            text.strip_prefix(PREFIX).ok_or(Error::Ticket("it does not start with \"rankwise1\""))?;
        let altered = || Error::Ticket("some of it is missing or was changed");
        let bytes = BASE32_DNSSEC.decode(encoded.as_bytes()).map_err(|_| altered())?;
        let (body, checksum) = bytes.split_last_chunk::<CHECKSUM>().ok_or_else(altered)?;
        let ticket: Self = postcard::from_bytes(body).map_err(|_| altered())?;
        let whole = fingerprint(body).starts_with(checksum) && !ticket.addresses.is_empty();
        whole.then_some(ticket).ok_or_else(altered)
    }
}

impl fmt::Debug for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ticket").field("addresses", &self.addresses).finish_non_exhaustive()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.secret.zeroize();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticket() -> Ticket {
        Ticket { addresses: vec!["[fd00::1]:7000".parse().unwrap()], coordinator: [1; 32], secret: [171; 32] }
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn ticket_survives_pasting_and_keeps_its_secret_out_of_logs() {
        let text = ticket().reveal();
        let pasted = format!("  {}\r\n{}\n", &text[..40], &text[40..]);
        assert_eq!(pasted.parse::<Ticket>().unwrap(), ticket());
        assert!(!format!("{:?}", ticket()).contains("171"));
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn every_truncation_and_typo_is_called_damage() {
        let text = ticket().reveal();
        for at in 0..text.len() {
            let typo = format!(
                "{}{}{}",
                &text[..at],
                if &text[at..=at] == "7" { "8" } else { "7" },
                &text[at + 1..]
            );
            for damaged in [&text[..at], &typo] {
                assert!(matches!(damaged.parse::<Ticket>(), Err(Error::Ticket(_))), "{damaged}");
            }
        }
    }
}
