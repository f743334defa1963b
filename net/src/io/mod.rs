//! The system calls: a UDP socket, a way to wait for it, shared memory, and facts about the machine.

mod machine;
pub(crate) mod memory;
mod readiness;
mod scheduling;
mod socket;

pub(crate) use machine::{host, machine};
pub use readiness::Readiness;
pub use scheduling::{Processors, prefer_short_turns};
pub use socket::{Reach, Socket};

use std::net::{IpAddr, SocketAddr};

/// The two ends of a datagram, as one side sees them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Route {
    /// The other side.
    pub remote: SocketAddr,
    /// This side's address, where it matters which.
    pub local: Option<IpAddr>,
}

/// Datagrams that lie one after the other in a buffer.
#[derive(Debug, Clone, Copy)]
pub struct Batch {
    /// Their two ends.
    pub route: Route,
    /// The length of each but the last.
    pub stride: usize,
}
