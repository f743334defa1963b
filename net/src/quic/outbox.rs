//! What waits to be sent to one peer.

use std::collections::VecDeque;

use bytes::{BufMut, Bytes, BytesMut};
use quinn_proto::{Connection, Dir, StreamId};
use rustc_hash::FxHashMap;

use super::FRAME_HEADER;

const FRAME_ARENA: usize = 4 << 10;
const FULL_BLOCK: usize = 60 << 10;

#[derive(Debug, Default)]
struct Bulk {
    stream: Option<StreamId>,
    pieces: VecDeque<Bytes>,
    queued: usize,
    complete: bool,
    /// Whether its writer was told to wait.
    refused: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Outbox {
    /// Frames that wait: in full blocks, which never grow, and then in the block being filled.
    full_blocks: VecDeque<Bytes>,
    frames: BytesMut,
    frame_stream: Option<StreamId>,
    bulks: FxHashMap<u64, Bulk>,
    /// The bulk streams that have data, in the order of their turns.
    turns: VecDeque<u64>,
    /// Those that wait for the peer to allow more streams.
    unopened: Vec<u64>,
    abandoned: Vec<StreamId>,
    /// The bytes that one bulk stream may have waiting.
    pub(super) backlog: usize,
    pub(super) writable: Vec<u64>,
    finishing: bool,
    finished: bool,
}

impl Outbox {
    pub fn push_frame(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) {
        if self.finishing {
            return;
        }
        if self.frames.capacity() - self.frames.len() < FRAME_HEADER + len {
            if self.frames.len() >= FULL_BLOCK {
                self.full_blocks.push_back(Bytes::copy_from_slice(&self.frames));
                self.frames.clear();
            }
            self.frames.reserve(FRAME_ARENA.max(FRAME_HEADER + len));
        }
        self.frames.put_u16_le(len.try_into().expect("a frame is at most MAX_FRAME long"));
        let start = self.frames.len();
        self.frames.resize(start + len, 0);
        fill(&mut self.frames[start..]);
    }

    /// Whether a bulk stream takes more now. If not, it is reported as writable later.
    pub fn has_room(&mut self, id: u64) -> bool {
        let Some(bulk) = self.bulks.get_mut(&id) else { return true };
        bulk.refused = bulk.queued > self.backlog;
        !bulk.refused
    }

    pub fn push_bulk(&mut self, id: u64, piece: Bytes, last: bool) {
        let bulk = self.bulks.entry(id).or_default();
        if bulk.pieces.is_empty() {
            self.turns.push_back(id);
        }
        bulk.queued += piece.len();
        bulk.pieces.push_back(piece);
        bulk.complete = last;
    }

    pub fn abandon_bulk(&mut self, id: u64) {
        self.abandoned.extend(self.bulks.remove(&id).and_then(|bulk| bulk.stream));
    }

    /// Takes no more frames, and ends their stream after those that wait.
    pub fn finish(&mut self) {
        self.finishing = true;
    }

    /// Whether everything was handed to quinn after [`finish`](Self::finish).
    pub(super) fn is_finished(&self) -> bool {
        self.finished && self.bulks.is_empty()
    }

    pub fn has_news(&self) -> bool {
        !self.writable.is_empty()
    }

    fn has_frames(&self) -> bool {
        self.frame_bytes() > 0
    }

    /// The bytes of frames that wait, or some large part of them.
    pub fn frame_bytes(&self) -> usize {
        self.frames.len() + self.full_blocks.back().map_or(0, Bytes::len)
    }

    pub(super) fn has_data(&self) -> bool {
        self.has_frames() || self.has_bulk()
    }

    /// Whether no more is known to be coming.
    pub(super) fn is_idle(&self) -> bool {
        !self.has_frames() && self.bulks.is_empty()
    }

    pub(super) fn has_bulk(&self) -> bool {
        !self.turns.is_empty()
    }

    pub(super) fn on_streams_available(&mut self) {
        self.turns.extend(self.unopened.drain(..));
    }

    /// Hands quinn up to `most` bytes of frames, and says how many.
    pub(super) fn feed_frames(&mut self, quic: &mut Connection, most: usize) -> usize {
        for stream in self.abandoned.drain(..) {
            quic.send_stream(stream).reset(0u8.into()).ok();
        }
        if self.frame_stream.is_none() {
            self.frame_stream = quic.streams().open(Dir::Uni);
            self.frame_stream.map(|stream| quic.send_stream(stream).set_priority(1));
        }
        let Some(stream) = self.frame_stream else { return 0 };
        let next = match self.full_blocks.front_mut() {
            Some(block) => block.split_to(block.len().min(most)),
            None if self.frames.is_empty() => Bytes::new(),
            None => self.frames.split_to(self.frames.len().min(most)).freeze(),
        };
        self.full_blocks.pop_front_if(|block| block.is_empty());
        let len = next.len();
        if len > 0 {
            write(quic, stream, next);
        }
        if self.finishing && !self.finished && !self.has_frames() {
            self.finished = quic.send_stream(stream).finish().is_ok();
        }
        len
    }

    /// Hands quinn up to `most` bytes of the bulk stream whose turn it is, and says how many.
    pub(super) fn feed_bulk(&mut self, quic: &mut Connection, most: usize) -> usize {
        let Some(id) = self.turns.pop_front() else { return 0 };
        let Some(bulk) = self.bulks.get_mut(&id) else { return 0 };
        if bulk.stream.is_none() {
            bulk.stream = quic.streams().open(Dir::Uni);
            bulk.stream.inspect(|&stream| write(quic, stream, Bytes::copy_from_slice(&id.to_le_bytes())));
        }
        let Some(stream) = bulk.stream else {
            self.unopened.push(id);
            return 0;
        };
        let mut fed = 0;
        while let Some(piece) = bulk.pieces.front_mut().filter(|_| fed < most) {
            let part = piece.split_to(piece.len().min(most - fed));
            fed += part.len();
            write(quic, stream, part);
            bulk.pieces.pop_front_if(|piece| piece.is_empty());
        }
        bulk.queued -= fed;
        if bulk.queued <= self.backlog / 2 && std::mem::take(&mut bulk.refused) {
            self.writable.push(id);
        }
        if !bulk.pieces.is_empty() {
            self.turns.push_back(id);
        } else if bulk.complete {
            quic.send_stream(stream).finish().ok();
            self.bulks.remove(&id);
        }
        fed
    }
}

/// The flow-control windows are far above the congestion window, so only a broken peer blocks this.
fn write(quic: &mut Connection, stream: StreamId, bytes: Bytes) {
    let len = bytes.len();
    if quic.send_stream(stream).write_chunks(&mut [bytes]).map_or(true, |written| written.bytes < len) {
        quic.send_stream(stream).reset(super::inbox::BLOCKED).ok();
    }
}
