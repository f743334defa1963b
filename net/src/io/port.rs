//! What a rank needs of its socket, which a simulation can stand in for.

use std::io;

use bytes::BytesMut;

use super::{Batch, Readiness, Socket};

/// A place where datagrams leave and arrive. No method waits for a peer.
pub trait Port: Send {
    /// Returns false if there is no room.
    fn send(&mut self, batch: Batch, contents: &[u8]) -> bool;

    /// Hands some waiting datagrams to `each`, and says whether there were any.
    fn receive(&mut self, each: &mut dyn FnMut(Batch, BytesMut)) -> bool;

    /// Registers it with the current tokio runtime.
    fn readiness(&self) -> io::Result<Readiness> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Gives what was sent a moment to leave, before the process ends.
    fn flush(&self) {}

    /// Frees the blocks that it keeps for the next datagrams, and says how many.
    fn trim(&mut self) -> usize {
        0
    }
}

impl Port for Socket {
    fn send(&mut self, batch: Batch, contents: &[u8]) -> bool {
        Self::send(self, batch, contents)
    }

    fn receive(&mut self, each: &mut dyn FnMut(Batch, BytesMut)) -> bool {
        Self::receive(self, each)
    }

    fn readiness(&self) -> io::Result<Readiness> {
        Self::readiness(self)
    }

    fn flush(&self) {
        Self::flush(self);
    }

    fn trim(&mut self) -> usize {
        std::mem::take(&mut self.pool).blocks()
    }
}
