//! What the network tells its user.

use std::{any::Any, fmt::Debug, time::Duration};

use bytes::Bytes;

/// News about one peer.
#[derive(Debug)]
pub enum Event<'a> {
    /// The peer has proved who it is.
    Connected,
    /// The peer's next frame.
    Frame(&'a [u8]),
    /// The next bytes of one of the peer's bulk streams, to be taken out of the vector.
    Bulk(u64, &'a mut Vec<Bytes>),
    /// All of one of the peer's bulk streams.
    Parcel(u64, Box<dyn Parcel>),
    /// A bulk stream that had no room has some.
    Writable(u64),
    /// After [`finish`](crate::Peers::finish): the peer has everything that was sent to it.
    Flushed,
    /// Nothing more comes from the peer or reaches it.
    Ended(Ending),
}

/// How a connection ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ending {
    /// The peer closed it.
    Closed,
    /// The peer's process has ended.
    Exited,
    /// It broke, or was never made, for this reason.
    Lost(String),
}

impl Ending {
    pub(crate) fn silent(time: Duration) -> Self {
        Self::Lost(format!("it was silent for {time:?}"))
    }
}

/// A buffer that passes from one rank to another in its process, without a copy.
pub trait Parcel: Any + Send {
    /// The number of bytes that it stands for.
    fn size(&self) -> usize;

    /// Passes `len` of them, from `offset` on, to `sink` in pieces.
    fn read(&self, offset: usize, len: usize, sink: &mut dyn FnMut(&[u8]));
}

impl Debug for dyn Parcel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a parcel of {} bytes", self.size())
    }
}
