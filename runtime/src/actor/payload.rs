//! The bytes of a message that have arrived and are not yet read.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use rankwise_net::Parcel;
use smallvec::SmallVec;

#[derive(Debug)]
pub(super) enum Payload {
    /// Copied out of its frame, so that it pins no receive buffer; read up to the offset.
    Inline(SmallVec<[u8; 32]>, usize),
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
