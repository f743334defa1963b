//! Peers and bytes for [rankwise](https://crates.io/crates/rankwise). Programs use that crate
//! instead of this one.
//!
//! A process makes an [`Identity`], shows a [`Ticket`] to a [`Coordinator`], and gets the
//! [`Roster`]. From then on [`Peers`] carries frames and bulk streams to the roster's members and
//! nobody else. It does no I/O; [`Node`] puts it on a socket.

mod emulator;
mod error;
mod event;
mod identity;
pub mod io;
mod local;
mod network;
mod node;
mod path;
mod peers;
mod pool;
mod quic;
mod rendezvous;
mod roster;
mod shm;
mod ticket;
mod tls;

pub use emulator::Link;
pub use error::Error;
pub use event::{Ending, Event, Parcel};
pub use identity::Identity;
pub use network::Network;
pub use node::Node;
pub use peers::{Content, MAX_FRAME, Peers, Piece};
pub use quic::{Assumption, Estimate, PathState};
pub use rendezvous::{Coordinator, join};
pub use roster::{Member, Roster};
pub use shm::Memory;
pub use ticket::Ticket;

/// The variables through which a launcher tells a process its place in a job.
pub mod variables {
    /// The job's [`Ticket`](crate::Ticket).
    pub const TICKET: &str = "RANKWISE_TICKET";
    /// The process's rank.
    pub const RANK: &str = "RANKWISE_RANK";
}
