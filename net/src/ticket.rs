//! The text that admits a process to a job.

use std::{net::SocketAddr, str::FromStr};

use data_encoding::BASE32_DNSSEC;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Secret,
    identity::{Fingerprint, fingerprint},
    io::Reach,
    relay::{Pass, Room},
};

const CHECKSUM: usize = 4;
/// Each is sent to, so a ticket must not be a way to make a joiner flood a network.
const MOST_ADDRESSES: usize = 48;

/// Where a job meets, how to recognise its coordinator, and the secret that it asks for.
///
/// It is read from the text that [`reveal`](Self::reveal) gives, with any spaces or line breaks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// Those of the job's relay, behind which the coordinator is.
    addresses: Vec<SocketAddr>,
    /// The job's room and its key, on a relay that is not the coordinator's own.
    pub(crate) room: Option<(Room, Secret)>,
    /// `None` if the secret was made beforehand.
    pub(crate) coordinator: Option<Fingerprint>,
    pub(crate) secret: Secret,
    reach: Reach,
}

impl Ticket {
    /// How every ticket's text starts.
    #[doc(hidden)]
    pub const PREFIX: &str = "rankwise1";

    /// For a job whose processes all have this secret, and whose coordinator is at these addresses.
    #[doc(hidden)]
    pub fn new(mut addresses: Vec<SocketAddr>, secret: Secret, reach: Reach) -> Self {
        addresses.truncate(MOST_ADDRESSES);
        Self { addresses, room: None, coordinator: None, secret, reach }
    }

    /// The ticket as one word. Whoever reads it can join the job.
    pub fn reveal(&self) -> String {
        Self::wrap(postcard::to_vec(self).expect("a ticket always encodes"))
    }

    /// The text for these bytes, with their checksum.
    #[doc(hidden)]
    pub fn wrap(mut bytes: Vec<u8>) -> String {
        bytes.extend_from_slice(&fingerprint(&bytes)[..CHECKSUM]);
        format!("{}{}", Self::PREFIX, BASE32_DNSSEC.encode(&bytes))
    }

    /// Where joiners look for the job.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Adds an address that leads to the job's host, such as a port that its router forwards.
    pub fn add_address(&mut self, address: SocketAddr) {
        if !self.addresses.contains(&address) {
            self.addresses.insert(0, address);
            self.addresses.truncate(MOST_ADDRESSES);
        }
    }

    /// Whether the job's ranks must be reachable from other hosts.
    #[doc(hidden)]
    pub fn reach(&self) -> Reach {
        self.reach
    }

    /// The token of the coordinator's own relay.
    pub(crate) fn token(secret: &Secret) -> Secret {
        secret.derive(b"relay")
    }

    pub(crate) fn pass(&self) -> Pass {
        let own = || (Room::default(), Room::default().key(&Self::token(&self.secret)));
        let (room, key) = self.room.clone().unwrap_or_else(own);
        Pass { addresses: self.addresses.clone(), room, key }
    }
}

impl FromStr for Ticket {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text: String = text.trim_start_matches('\u{feff}').split_whitespace().collect();
        let encoded =
            text.strip_prefix(Self::PREFIX).ok_or(Error::Ticket("it does not start with \"rankwise1\""))?;
        let altered = || Error::Ticket("some of it is missing or was changed");
        let bytes = BASE32_DNSSEC.decode(encoded.as_bytes()).map_err(|_| altered())?;
        let (body, checksum) = bytes.split_last_chunk::<CHECKSUM>().ok_or_else(altered)?;
        let ticket: Self = postcard::from_bytes(body).map_err(|_| altered())?;
        let is_whole =
            fingerprint(body).starts_with(checksum) && (1..=MOST_ADDRESSES).contains(&ticket.addresses.len());
        is_whole.then_some(ticket).ok_or_else(altered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticket() -> Ticket {
        Ticket::new(vec!["[fd00::1]:7000".parse().unwrap()], Secret::from_text(b""), Reach::Network)
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn ticket_survives_pasting_and_keeps_its_secret_out_of_logs() {
        let text = ticket().reveal();
        let pasted = format!("  {}\r\n{}\n", &text[..40], &text[40..]);
        assert_eq!(pasted.parse::<Ticket>().unwrap(), ticket());
        assert!(format!("{:?}", ticket()).contains("secret: Secret,"));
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
