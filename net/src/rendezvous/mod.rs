//! How processes that share a ticket come to share a roster.
//!
//! They meet in the job's room on its relay, where each has a QUIC connection to the coordinator. A
//! joiner sends a [`Request`] and gets [`Message`]s. Each side proves the ticket's secret.

mod coordinator;
mod join;
mod line;
mod lobby;
pub(crate) mod obituary;
mod place;
#[cfg(unix)]
mod pmi;

use std::{sync::Arc, time::Duration};

pub use coordinator::{Coordinator, Hosting};
pub use join::{Joined, join};
pub use lobby::Admission;
pub use obituary::announce_exit;
pub use place::{Party, Place};
#[cfg(unix)]
pub use pmi::exchange_over_pmi;
use ring::hmac;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Member, Roster, Secret, Ticket, signed};

/// How long a job's relay has for its first answer.
pub(crate) const DIAL_TIME: Duration = Duration::from_secs(8);

#[derive(Serialize, Deserialize)]
struct Request {
    place: Place,
    /// The joiner's host, for the eyes of the job's host.
    name: String,
    member: Member,
}

/// What a job that takes in newcomers brings along.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Past {
    /// How many of the roster's members, which are its first, were in the job before.
    pub elders: usize,
    /// The ticket with which it first formed. That relay serves it still.
    pub ticket: Option<Ticket>,
}

#[derive(Serialize, Deserialize)]
enum Message {
    /// Is the joiner still there?
    RollCall,
    Admitted {
        rank: usize,
        roster: Arc<Roster>,
        /// Set if the job was running already.
        past: Option<Past>,
    },
    Refused(String),
    /// The job has all its ranks.
    Late,
}

/// The key that one side of one TLS session signs with, so that nobody in between can pass a proof on.
#[derive(Clone)]
struct Proof(hmac::Key);

impl Proof {
    /// The joiner's and the coordinator's.
    fn of(connection: &quinn::Connection, secret: &Secret) -> [Self; 2] {
        [b"rankwise joiner".as_slice(), b"rankwise coordinator"].map(|side| {
            let mut session = [0; 32];
            connection.export_keying_material(&mut session, side, &[]).expect("32 bytes is not too long");
            Self(secret.derive(&session).key())
        })
    }

    fn sign(&self, message: &impl Serialize) -> Vec<u8> {
        let mut bytes = Vec::new();
        signed::sign(&self.0, &[], message, &mut bytes);
        bytes
    }

    fn verify<T: DeserializeOwned>(&self, bytes: &[u8]) -> Option<T> {
        signed::verify(|_| self.0.clone(), &[], bytes)
    }
}

/// People may wait minutes for each other. A joiner that is dead is found by a roll call.
const SILENCE: Duration = Duration::from_secs(30);
/// A newcomer has other doors to try.
const SILENCE_AT_A_DOOR: Duration = Duration::from_secs(5);

/// The shorter `silence` of the two sides ends a connection.
fn transport(silence: Duration) -> Arc<quinn::TransportConfig> {
    let mut config = quinn::TransportConfig::default();
    config
        .initial_rtt(Duration::from_millis(50))
        .keep_alive_interval(Some(Duration::from_secs(1)))
        .max_idle_timeout(silence.try_into().ok())
        .max_concurrent_bidi_streams(4u8.into())
        .max_concurrent_uni_streams(1u8.into())
        .datagram_receive_buffer_size(None)
        .mtu_discovery_config(None);
    Arc::new(config)
}
