//! All that a collective needs from a network.

use crate::{Contract, Fault, element::Signature};

/// Names a message in flight. Its meaning belongs to the [`Exchange`] that made it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Handle(pub u64);

/// A message being sent.
#[derive(Debug, Clone, Copy)]
pub struct Outgoing {
    /// The receiver.
    pub to: usize,
    /// Tells apart the messages of one call between two ranks.
    pub tag: u32,
    /// The whole length in bytes.
    pub len: usize,
    /// The element type.
    pub signature: Signature,
    /// The same for all messages of a call that have the same bytes, if there are several.
    pub twin: Option<u32>,
    /// For the exchange to keep its place between writes.
    pub handle: Option<Handle>,
}

/// What is known of a message being received.
#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    /// The whole length in bytes.
    pub len: usize,
    /// The element type.
    pub signature: Signature,
    /// Bytes that have arrived and are not yet read.
    pub available: usize,
}

/// The messages of one collective call on one rank. Each is a stream, and no method waits.
pub trait Exchange {
    /// Why a call fails.
    type Error: From<Fault>;

    /// Whether the `sink` of a [`read`](Self::read) may run the call's operator.
    fn lets_sinks_combine(&self) -> bool {
        true
    }

    /// Sets the contract that messages carry, and that those of other ranks must agree with.
    fn declare(&mut self, contract: &Contract) -> Result<(), Self::Error>;

    /// The contract in the first message that arrived for this call.
    fn heard(&mut self) -> Result<Option<Contract>, Self::Error>;

    /// The state of a message that is not yet expected, once its length is known.
    fn peek(&mut self, from: usize, tag: u32) -> Result<Option<Arrival>, Self::Error>;

    /// Takes up to `ready` more bytes of `message`, by having `fill` write them, and says how many.
    /// `None` means not now. An empty message takes one write too.
    fn write(
        &mut self,
        message: &mut Outgoing,
        ready: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Option<usize>, Self::Error>;

    /// Starts to receive a message.
    fn expect(&mut self, from: usize, tag: u32) -> Handle;

    /// The state of an expected message, once its length is known.
    fn arrival(&mut self, message: Handle) -> Result<Option<Arrival>, Self::Error>;

    /// Passes the next `len` bytes, which were available, to `sink` in pieces.
    fn read(&mut self, message: Handle, len: usize, sink: impl FnMut(&[u8])) -> Result<(), Self::Error>;
}
