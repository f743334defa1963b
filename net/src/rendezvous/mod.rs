//! How processes that share a ticket come to share a roster.
//!
//! A joiner checks the coordinator's certificate against the ticket, and sends a [`Request`] that
//! proves the ticket's secret. When every rank has asked, each gets the [`Answer`].

mod coordinator;
mod join;

use std::{sync::Arc, time::Duration};

pub use coordinator::Coordinator;
pub use join::join;
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::{Member, Roster};

/// Changes with anything that one process sends to another. It is a request's first byte.
const PROTOCOL: u8 = 1;

#[derive(Serialize, Deserialize)]
struct Request {
    proof: Vec<u8>,
    rank: usize,
    member: Member,
}

type Answer = Result<Arc<Roster>, String>;

/// What a joiner signs with the secret. It differs for each TLS session, so a proof cannot be reused.
fn challenge(connection: &quinn::Connection) -> [u8; 32] {
    let mut challenge = [0; 32];
    connection
        .export_keying_material(&mut challenge, b"rankwise join", &[])
        .expect("32 bytes is not too long");
    challenge
}

fn proof_key(secret: &[u8; 32]) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, secret)
}

fn transport() -> Arc<quinn::TransportConfig> {
    let mut config = quinn::TransportConfig::default();
    config
        .initial_rtt(Duration::from_millis(50))
        .keep_alive_interval(Some(Duration::from_secs(2)))
        .max_idle_timeout(Some(quinn::VarInt::from_u32(15_000).into()))
        .max_concurrent_bidi_streams(1u8.into())
        .max_concurrent_uni_streams(0u8.into())
        .datagram_receive_buffer_size(None)
        .mtu_discovery_config(None);
    Arc::new(config)
}

fn endpoint(
    socket: std::net::UdpSocket,
    server: Option<quinn::ServerConfig>,
) -> std::io::Result<quinn::Endpoint> {
    quinn::Endpoint::new(quinn::EndpointConfig::default(), server, socket, Arc::new(quinn::TokioRuntime))
}
