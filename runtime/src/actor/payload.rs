//! The bytes of a message that have arrived and are not yet read.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use rankwise_net::Parcel;

#[derive(Debug)]
pub(super) enum Payload {
    /// Copied out of its frame, so that it pins no receive buffer; read up to the offset.
    Inline(Vec<u8>, usize),
    Chunks(VecDeque<Bytes>),
    /// The sender's own buffer, read up to the offset.
    Parcel(Box<dyn Parcel>, usize),
}

impl Payload {
    pub fn extend(&mut self, more: &mut Vec<Bytes>) {
        if let Self::Chunks(chunks) = self {
            chunks.extend(more.drain(..));
        }
    }

    /// Passes the next `len` bytes to `sink`.
    pub fn read(&mut self, mut len: usize, mut sink: impl FnMut(&[u8])) {
        match self {
            Self::Inline(bytes, offset) => {
                sink(&bytes[*offset..*offset + len]);
                *offset += len;
            }
            Self::Parcel(parcel, offset) => {
                parcel.read(*offset, len, &mut sink);
                *offset += len;
            }
            Self::Chunks(chunks) => {
                while let Some(chunk) = chunks.pop_front_if(|chunk| chunk.len() <= len) {
                    sink(&chunk);
                    len -= chunk.len();
                }
                if len > 0 {
                    sink(&chunks[0][..len]);
                    chunks[0].advance(len);
                }
            }
        }
    }

    /// Puts back all that was read.
    pub fn unread(&mut self, read: Vec<u8>) {
        match self {
            Self::Inline(_, offset) | Self::Parcel(_, offset) => *offset = 0,
            Self::Chunks(chunks) => chunks.push_front(read.into()),
        }
    }
}

/// The memory of payloads that were read, so that the next ones allocate nothing.
#[derive(Debug, Default)]
pub(super) struct Spares {
    inline: Vec<Vec<u8>>,
}

impl Spares {
    const KEPT: usize = 128;

    pub fn inline(&mut self, bytes: &[u8]) -> Payload {
        // A message that waits must hold little more than its credit pays for.
        let fits =
            |spare: &Vec<u8>| (bytes.len()..=bytes.len() + bytes.len() / 4 + 64).contains(&spare.capacity());
        let mut copy =
            self.inline.iter().rposition(fits).map(|at| self.inline.swap_remove(at)).unwrap_or_default();
        copy.clear();
        copy.extend_from_slice(bytes);
        Payload::Inline(copy, 0)
    }

    pub fn keep(&mut self, payload: Payload) {
        if let Payload::Inline(bytes, _) = payload {
            if self.inline.len() == Self::KEPT {
                self.inline.drain(..Self::KEPT / 2);
            }
            self.inline.push(bytes);
        }
    }
}
