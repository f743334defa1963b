//! What a relay and its members send each other.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use serde::{Deserialize, Serialize};

use crate::{PROTOCOL, Secret};

const DATA: u8 = 2;
/// `DATA`, and the id of the receiver or, from the relay, of the sender. A path that parity fits has room.
pub(crate) const HEADER: usize = 1 + size_of::<Id>();
/// How a hello starts in every version. The version follows.
pub(super) const ANY_HELLO: &[u8] = b"\x03rw";
pub(super) const HELLO: &[u8] = &[3, b'r', b'w', PROTOCOL];
pub(super) const WELCOME: &[u8] = &[4, b'r', b'w', PROTOCOL];
const REFUSAL: &[u8] = b"\x05rw";
/// A refusal repeats the end of its hello, which only someone on the path has seen.
pub(super) type Echo = [u8; 8];

/// A job's name on a relay.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Room(pub [u8; 12]);

impl Room {
    pub fn key(self, token: &Secret) -> Secret {
        token.derive(&self.0)
    }
}

/// A member's name in its room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Id(pub [u8; 6]);

impl Id {
    pub const COORDINATOR: Self = Self([0; 6]);
    /// As a receiver: all members of the room.
    pub const EVERYONE: Self = Self([0xff; 6]);
    /// The start of 100::/64, which leads nowhere.
    const NOWHERE: [u8; 10] = [1, 0, 0, 0, 0, 0, 0, 0, 0, 0];

    /// The address that stands for the way to this member through the relay.
    pub fn address(self) -> SocketAddr {
        let octets: [u8; 16] = [&Self::NOWHERE[..], &self.0].concat().try_into().expect("10 and 6 bytes");
        (Ipv6Addr::from(octets), 1).into()
    }

    /// The member that the address stands for, if it is such an address.
    #[inline]
    pub fn at(address: SocketAddr) -> Option<Self> {
        let IpAddr::V6(ip) = address.ip() else { return None };
        ip.octets().strip_prefix(&Self::NOWHERE)?.try_into().ok().map(Self)
    }
}

pub(crate) fn wrap(id: Id, payload: &[u8], packet: &mut Vec<u8>) {
    packet.push(DATA);
    packet.extend_from_slice(&id.0);
    packet.extend_from_slice(payload);
}

pub(crate) fn unwrap(packet: &[u8]) -> Option<(Id, &[u8])> {
    let (id, payload) = packet.strip_prefix(&[DATA])?.split_first_chunk()?;
    (!payload.is_empty()).then_some((Id(*id), payload))
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Hello {
    pub room: Room,
    pub id: Id,
    pub serial: u64,
    pub is_leaving: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Welcome {
    pub id: Id,
    /// That of the hello.
    pub serial: u64,
    /// Where the hello came from, if it was a datagram.
    pub seen_at: Option<SocketAddr>,
}

/// Why a hello was refused. Every version must be able to read it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Refusal {
    #[error(
        "the joiner speaks protocol version {joiner}, and the job version {job}; use one version of rankwise"
    )]
    Version { joiner: u8, job: u8 },
    #[error("the ticket, secret or token is wrong, or belongs to another job")]
    Key,
    #[error("the relay is full")]
    Full,
}

impl Refusal {
    pub(super) fn encode(self, echo: &Echo) -> Vec<u8> {
        [REFUSAL, &postcard::to_vec(&(echo, self)).expect("a vector takes any length")[..]].concat()
    }

    pub(super) fn decode(packet: &[u8]) -> Option<(Echo, Self)> {
        postcard::from_bytes(packet.strip_prefix(REFUSAL)?).ok()
    }
}
