//! What the network tells its user.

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
    /// It broke, or was never made, for this reason.
    Lost(String),
}
