//! Why a job cannot be formed.

use std::net::SocketAddr;

/// A failure to form or join a job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not a whole ticket.
    #[error("the ticket is damaged: {0}")]
    Ticket(&'static str),
    /// The text does not describe a link.
    #[error("{part:?} is no part of a link; write a round trip, a rate and a loss, as in 40ms,200mbit,1%")]
    Link {
        /// The part that was not understood.
        part: String,
    },
    /// No coordinator with the ticket's certificate answered.
    #[error("cannot reach the job's coordinator over UDP at {addresses:?}: {cause}")]
    Unreachable {
        /// Where it was tried.
        addresses: Vec<SocketAddr>,
        /// What happened there.
        cause: String,
    },
    /// The coordinator said no.
    #[error("the job's coordinator refused this process: {0}")]
    Refused(String),
    /// The connection to the coordinator broke.
    #[error("lost the job's coordinator before the job was complete: {0}")]
    Interrupted(String),
    /// A key or certificate could not be made or used.
    #[error("cannot set up TLS: {0}")]
    Tls(String),
    /// The system refused a socket or a thread.
    #[error("cannot use the network: {0}")]
    Io(#[from] std::io::Error),
}

impl Error {
    pub(crate) fn tls(cause: impl ToString) -> Self {
        Self::Tls(cause.to_string())
    }
}
