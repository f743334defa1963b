//! Peers and bytes for `rankwise`. Programs use that crate
//! instead of this one.
//!
//! A process makes an [`Identity`], shows a [`Ticket`] to a [`Coordinator`], and gets the
//! [`Roster`]. From then on [`Peers`] carries frames and bulk streams to the roster's members and
//! nobody else. It has no socket; [`Node`] puts it on one.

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
pub mod relay;
mod rendezvous;
mod roster;
mod secret;
mod shm;
mod signed;
mod text;
mod ticket;
mod tls;

pub use emulator::{Emulator, Link};
pub use error::Error;
pub use event::{Ending, Event, Parcel};
pub use identity::Identity;
pub use io::Ports;
pub use network::Network;
pub use node::Node;
pub use path::{PathInfo, PathKind};
pub(crate) use peers::MAX_FRAME;
pub use peers::{Content, Peers, Piece};
pub use quic::{Assumption, Estimate, PathState};
#[cfg(unix)]
pub use rendezvous::exchange_over_pmi;
pub use rendezvous::{Admission, Coordinator, Hosting, Joined, Party, Past, Place, announce_exit, join};
pub use roster::{Member, Pretence, Roster};
pub use secret::Secret;
pub use shm::Memory;
pub use text::printable;
pub use ticket::Ticket;

/// Changes with anything that one process sends to another.
const PROTOCOL: u8 = 2;

/// The variables through which a launcher tells a process its place in a job.
pub mod variables {
    /// The job's [`Ticket`](crate::Ticket).
    pub const TICKET: &str = "RANKWISE_TICKET";
    /// The process's rank.
    pub const RANK: &str = "RANKWISE_RANK";
    /// In place of a rank, the process's [`Party`](crate::Party).
    pub const PARTY: &str = "RANKWISE_PARTY";
    /// The [`Ports`](crate::Ports) that it may use.
    pub const PORTS: &str = "RANKWISE_PORTS";
    /// Its emulated [`Link`](crate::Link).
    pub const LINK: &str = "RANKWISE_LINK";
    /// Set if its unfinished lines reach a terminal.
    pub const ON_TERMINAL: &str = "RANKWISE_ON_TERMINAL";
    /// The folder for its journals, if it is traced.
    pub const TRACE_FOLDER: &str = "RANKWISE_TRACE_FOLDER";
    /// The file with a [`Secret`](crate::Secret), for launchers that give no ticket.
    pub const SECRET_FILE: &str = "RANKWISE_SECRET_FILE";

    /// That file, which is `.rankwise-secret` in the user's home unless the variable is set.
    pub fn secret_file() -> std::path::PathBuf {
        let set = std::env::var_os(SECRET_FILE).filter(|path| !path.is_empty());
        set.map_or_else(|| std::env::home_dir().unwrap_or_default().join(".rankwise-secret"), Into::into)
    }
}
