//! Turns one peer's streams back into frames and bulk data.

use std::collections::BTreeMap;

use bytes::Bytes;
use quinn_proto::{Connection, ReadError, StreamId, VarInt};
use rustc_hash::FxHashMap;

use super::{BULK_HEADER, FRAME_HEADER};
use crate::Event;

/// Resets a stream whose data could not all be written, so that the reader gives up too.
pub(super) const BLOCKED: VarInt = VarInt::from_u32(1);

/// Puts a stream in order. quinn would do that too, but ends a connection that has many gaps.
#[derive(Debug, Default)]
struct Stream {
    next: u64,
    ahead: BTreeMap<u64, Bytes>,
    /// A bulk stream's header, or the start of a frame, while it is incomplete.
    partial: Vec<u8>,
    id: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Inbox {
    streams: FxHashMap<StreamId, Stream>,
    /// The chunks that the latest read brought into order.
    chunks: Vec<Bytes>,
}

impl Inbox {
    /// Reads all that a stream has. An error means that data is missing for good.
    pub fn read(
        &mut self,
        quic: &mut Connection,
        id: StreamId,
        handle: &mut impl FnMut(Event<'_>),
    ) -> Result<(), String> {
        let mut source = quic.recv_stream(id);
        let Ok(mut source) = source.read(false) else { return Ok(()) };
        let stream = self.streams.entry(id).or_default();
        let ended = loop {
            match source.next(usize::MAX) {
                Ok(Some(chunk)) => stream.accept(chunk.offset, chunk.bytes, &mut self.chunks),
                Err(ReadError::Blocked) => break false,
                Err(ReadError::Reset(BLOCKED)) => return Err("it could not write to a stream".into()),
                Ok(None) | Err(ReadError::Reset(_)) => break true,
            }
        };
        if id.index() == 0 {
            self.chunks.iter().for_each(|chunk| stream.cut_frames(chunk, handle));
        } else if let Some(number) = stream.bulk_number(&mut self.chunks).filter(|_| !self.chunks.is_empty())
        {
            handle(Event::Bulk(number, &mut self.chunks));
        }
        self.chunks.clear();
        if ended {
            self.streams.remove(&id);
        }
        Ok(())
    }
}

impl Stream {
    fn accept(&mut self, offset: u64, bytes: Bytes, ordered: &mut Vec<Bytes>) {
        if offset != self.next {
            self.ahead.insert(offset, bytes);
            return;
        }
        let mut next = Some(bytes);
        while let Some(bytes) = next {
            self.next += bytes.len() as u64;
            ordered.push(bytes);
            next = self.ahead.remove(&self.next);
        }
    }

    /// Takes the header off the first chunks.
    fn bulk_number(&mut self, chunks: &mut Vec<Bytes>) -> Option<u64> {
        if self.id.is_none() {
            chunks.retain_mut(|chunk| {
                let missing = BULK_HEADER - self.partial.len();
                if missing > 0 {
                    self.partial.extend_from_slice(&chunk.split_to(missing.min(chunk.len())));
                }
                !chunk.is_empty()
            });
            self.id = self.partial.first_chunk().copied().map(u64::from_le_bytes);
        }
        self.id
    }

    fn cut_frames(&mut self, chunk: &[u8], handle: &mut impl FnMut(Event<'_>)) {
        if self.partial.is_empty() {
            let used = whole_frames(chunk, handle);
            self.partial.extend_from_slice(&chunk[used..]);
        } else {
            self.partial.extend_from_slice(chunk);
            let used = whole_frames(&self.partial, handle);
            self.partial.drain(..used);
        }
    }
}

/// Hands on the whole frames at the start of `bytes`, and says how many bytes they took.
fn whole_frames(bytes: &[u8], handle: &mut impl FnMut(Event<'_>)) -> usize {
    let mut used = 0;
    while let Some((len, rest)) = bytes[used..].split_first_chunk::<FRAME_HEADER>() {
        let Some(frame) = rest.get(..u16::from_le_bytes(*len).into()) else { break };
        handle(Event::Frame(frame));
        used += FRAME_HEADER + frame.len();
    }
    used
}
