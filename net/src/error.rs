//! Why a job cannot be formed.

use std::{net::SocketAddr, path::PathBuf};

use crate::Ports;

/// A failure to form or join a job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text is not a whole ticket.
    #[error("the ticket is damaged: {0}")]
    Ticket(&'static str),
    /// The text does not describe a link.
    #[error("{part:?} is no part of a link; write a round trip, a rate and a loss, as in 40ms,200mbit,1%, and sites=N if you like, or start with one of {}", crate::emulator::PRESETS.map(|(name, _)| name).join(", "))]
    Link {
        /// The part that was not understood.
        part: String,
    },
    /// The text is no range of ports.
    #[error("{0:?} is neither a port nor a range of them, such as 7000-7004")]
    Ports(String),
    /// No port of the range is free.
    #[error(
        "no UDP port in {0} is free; a host needs one for each of its ranks, and one more if it hosts the job"
    )]
    PortsTaken(Ports),
    /// A secret cannot be read or written.
    #[error("cannot use the secret file {}: {problem}", path.display())]
    SecretFile {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        problem: String,
    },
    /// Nothing answered where the job was to be.
    #[error(
        "no answer from the job's host or relay at {addresses:?}, over UDP or TCP. Check that it still runs and \
         that no firewall blocks that port; a host behind a home router needs --upnp or --relay"
    )]
    Unreachable {
        /// Where it was tried.
        addresses: Vec<SocketAddr>,
    },
    /// The relay or the coordinator said no.
    #[error("refused: {0}")]
    Refused(String),
    /// The job has started without this process.
    #[error("refused: the job is full, and has started")]
    Late,
    /// The launcher did not do its part in PMI.
    #[error(
        "cannot exchange addresses through the launcher's PMI_FD, which serves one job in each process: {0}"
    )]
    Pmi(std::io::Error),
    /// The connection to the coordinator broke.
    #[error("lost the job's host before the job was complete: {0}")]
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
