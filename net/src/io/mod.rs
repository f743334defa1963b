//! The system calls: a UDP socket, a way to wait for it, shared memory, and facts about the machine.

mod machine;
pub(crate) mod memory;
mod packets;
mod port;
mod ports;
mod readiness;
mod scheduling;
mod socket;
mod system;
mod task;
mod time;
pub(crate) mod tunnel;

pub(crate) use machine::{host, machine};
pub(crate) use packets::Packets;
pub use port::Port;
pub use ports::Ports;
pub use readiness::Readiness;
pub use scheduling::{Processors, pin_thread, prefer_short_turns};
pub use socket::{Reach, Socket};
pub(crate) use system::return_freed;
pub use system::{is_portable, proc_path};
pub use task::on_own_thread;
pub use time::{FineTimer, wall_nanos};
pub(crate) use tunnel::TUNNEL;

use std::net::{IpAddr, SocketAddr};

/// The most UDP payload in one system call.
pub(crate) const LONGEST_BATCH: usize = 65_507;

/// The two ends of a datagram, as one side sees them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Route {
    /// The other side.
    pub remote: SocketAddr,
    /// This side's address, where it matters which.
    pub local: Option<IpAddr>,
}

impl Route {
    /// From whichever address the system picks.
    pub fn to(remote: SocketAddr) -> Self {
        Self { remote, local: None }
    }
}

/// Datagrams that lie one after the other in a buffer.
#[derive(Debug, Clone, Copy)]
pub struct Batch {
    /// Their two ends.
    pub route: Route,
    /// The length of each but the last.
    pub stride: usize,
}
