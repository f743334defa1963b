//! What the launcher and its agents say to each other, over an agent's standard input and output.
//!
//! That keeps the ticket off every command line, and arguments away from any shell.

use std::{ffi::OsString, io, ops::Range};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// An agent's first line. What a login script prints comes before it.
pub const GREETING: &str = concat!("rankwise agent ", env!("CARGO_PKG_VERSION"), "\n");

/// What an agent is to run. When its input ends, it stops all of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub directory: OsString,
    pub variables: Vec<(OsString, OsString)>,
    pub ranks: Range<usize>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Stream {
    Output,
    Error,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// Whole lines.
    Lines(Stream, Vec<u8>),
    /// A rank has ended with this status, as a shell would give it, and this is how.
    Ended { rank: usize, status: u8, how: String },
}

pub async fn write(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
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
