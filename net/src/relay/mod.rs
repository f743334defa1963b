//! Forwards datagrams between the members of a job that cannot reach each other.
//!
//! A job has a room, whose key derives from the relay's token, so the relay needs no list of jobs. A
//! member says hello with that key every few seconds, over UDP or TCP. In between, the relay knows it by
//! where its packets come from. What it forwards is QUIC, which it cannot read.

mod client;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod hub;
mod packet;
mod server;

use std::net::SocketAddr;

pub use client::Client;
pub use hub::Limits;
pub(crate) use packet::{HEADER, Id, Room, unwrap, wrap};
pub use server::Relay;

use crate::Secret;

/// What admits a member to its job's room.
#[derive(Debug, Clone)]
pub(crate) struct Pass {
    pub addresses: Vec<SocketAddr>,
    pub room: Room,
    pub key: Secret,
}
