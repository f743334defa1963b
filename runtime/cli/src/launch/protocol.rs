//! What the launcher and its agents say to each other, over an agent's standard input and output.
//!
//! That keeps the ticket off every command line, and arguments away from any shell.

use std::{ffi::OsString, io, ops::Range, time::Duration};

use rankwise::{Ports, Ticket};
use rankwise_net::Party;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::signals::Signal;

/// An agent's first line. What a login script prints comes before it.
pub const GREETING: &str = concat!("rankwise agent ", env!("CARGO_PKG_VERSION"), "\n");
/// The pieces of output, or of input, that may be on their way. So news and signals never wait behind them.
pub const WINDOW: usize = 32;

/// What an agent is to run. When its input ends, it stops all of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub directory: OsString,
    /// If not, a host that lacks the directory uses the one that its agent starts in.
    pub needs_directory: bool,
    pub variables: Vec<(OsString, OsString)>,
    pub ticket: Ticket,
    /// The coordinator's port, if that is on the launcher's host.
    pub launcher_port: Option<u16>,
    pub ranks: Range<usize>,
    /// If set, `ranks` count within it, and the job's host gives out the real ones.
    pub party: Option<Party>,
    pub grace: Duration,
    /// Set if other ranks outlive one that fails here. They are told of it from one of these ports.
    pub tells_survivors: Option<Ports>,
    pub lines: Lines,
    pub is_traced: bool,
    /// The program's hash, if the agent is to ask for a copy unless it has that very file.
    pub digest: Option<String>,
}

/// When output is passed on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lines {
    Whole,
    /// Whole, but for a line of rank 0 that stays unfinished, as a prompt does.
    WithPrompts,
    /// As it comes, since there is no other rank's to mix it with.
    Raw,
}

/// What follows an order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Directive {
    /// The answer to [`Report::WantsProgram`].
    Program(Vec<u8>),
    /// The next input for rank 0. An empty piece is its end.
    Input(Vec<u8>),
    /// One [`Report::Lines`] has been written.
    Printed,
    Signal(Signal),
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Stream {
    Output,
    Error,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    WantsProgram,
    /// The agent takes other directives from now on.
    Started,
    /// Whole lines of a rank. Only a very long one comes in pieces, and all but its first are continued.
    Lines {
        rank: usize,
        stream: Stream,
        bytes: Vec<u8>,
        is_continued: bool,
    },
    /// Rank 0 has taken one piece of input.
    InputTaken,
    /// After all ranks have ended: the next journal begins. Its process ended at this time of the host's wall clock.
    Journal {
        ended: u64,
    },
    JournalPiece(Vec<u8>),
    /// A rank has ended with this status, as a shell would give it, and this is how.
    Ended {
        rank: usize,
        status: u8,
        how: String,
    },
}

pub async fn write(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_vec(&([0u8; 4], message)).map_err(io::Error::other)?;
    let len = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&len.to_le_bytes());
    to.write_all(&frame).await?;
    to.flush().await
}

pub async fn read<T: DeserializeOwned>(from: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let (len, mut frame) = (from.read_u32_le().await?, Vec::new());
    from.take(len.into()).read_to_end(&mut frame).await?;
    postcard::from_bytes(&frame).map_err(io::Error::other)
}
