//! The way to each peer, beneath QUIC: finding it, and getting packets across it.

mod probe;
pub(crate) mod repair;
mod search;
pub(crate) mod train;

use std::{net::SocketAddr, time::Duration};

pub(crate) use probe::is_probe;
pub(crate) use search::{Paths, SEARCH_TIME};
use serde::{Deserialize, Serialize};

use crate::relay::Id;

/// What QUIC needs of every path.
pub(crate) const LEAST_MTU: u16 = 1200;
/// A full datagram is answered this quickly only on a fast local network.
const NEAR: Duration = Duration::from_millis(1);

/// How a rank reaches another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PathKind {
    /// Through memory that both share.
    SharedMemory,
    /// Over UDP, to an address of the other's own.
    Direct,
    /// Over UDP, through the other's NAT.
    Punched,
    /// Through the job's relay.
    Relayed,
}

/// A rank's present way to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PathInfo {
    /// What it leads through.
    pub kind: PathKind,
    /// The longest UDP payload that it carries, unless it is shared memory.
    pub mtu: Option<usize>,
}

/// A way to a peer that is known to work.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Path {
    pub address: SocketAddr,
    pub round_trip: Duration,
    pub mtu: u16,
}

impl Path {
    pub fn is_relayed(&self) -> bool {
        Id::at(self.address).is_some()
    }

    /// The longest QUIC packet: on a near path a whole [`train`], and elsewhere with room for [`repair`].
    pub fn packet_size(&self) -> u16 {
        if self.round_trip < NEAR && !self.is_relayed() {
            train::capacity(self.mtu)
        } else {
            (self.mtu - repair::OVERHEAD).max(LEAST_MTU)
        }
    }
}
