//! What one rank sends to another through memory.
//!
//! Frames go through the ring, which the peer always empties. Bulk goes in blocks, which the peer
//! holds until a receive has read them. A few at a time keep the data in the caches; but a peer that
//! gives none back is lent more, and when none is left, bulk takes the ring too. So no message ever
//! waits for another's receive.

use std::{
    collections::VecDeque,
    sync::atomic::Ordering::{Acquire, Relaxed},
    time::{Duration, Instant},
};

use super::{
    blocks::{Blocks, Ends},
    record::{self, MOST_BYTES},
    ring::{Lines, Word, Writer},
    segment::{BLOCK, Ring},
};
use crate::Piece;

const STREAM: usize = size_of::<u64>();

/// How far a stream may be ahead of its reader.
#[derive(Debug, Clone, Copy)]
pub(super) struct Window {
    blocks: u64,
    /// How long a peer may hold all of them before they no longer count.
    patience: Duration,
}

impl Window {
    /// The more neighbours there are, the less of the caches and of the cores each has.
    pub fn among(neighbors: usize) -> Self {
        let bytes = ((2 << 20) / neighbors.max(1)).clamp(128 << 10, 512 << 10);
        Self {
            blocks: (bytes / BLOCK) as u64,
            patience: Duration::from_millis(neighbors.clamp(1, 16) as u64),
        }
    }
}

pub(super) struct Outlet {
    window: Window,
    writer: Writer,
    /// Records for which the ring had no room: each one's kind and length, and all their bytes.
    backlog: (VecDeque<(u8, u16)>, VecDeque<u8>),
    lent: u64,
    /// The peer's count of blocks that it gave back, when last seen.
    returned: u64,
    /// Blocks that the peer holds and that do not count against its window.
    written_off: u64,
    /// What `returned` was at the last write-off.
    stuck_at: Option<u64>,
    /// The streams that were told to wait, and until when at most.
    refused: Vec<u64>,
    patience_ends: Option<Instant>,
    /// The block for the next piece.
    next_block: Option<usize>,
    /// Whether the peer has been asked to tell of room.
    asks: bool,
    pub finishing: bool,
    pub must_wake: bool,
}

fn ring(ends: &Ends) -> Ring<'_> {
    ends.theirs.ring(ends.me, &ends.own)
}

impl Outlet {
    pub fn new(window: Window) -> Self {
        Self {
            window,
            writer: Writer::new::<Ring>(),
            backlog: Default::default(),
            lent: 0,
            returned: 0,
            written_off: 0,
            stuck_at: None,
            refused: Vec::new(),
            patience_ends: None,
            next_block: None,
            asks: false,
            finishing: false,
            must_wake: false,
        }
    }

    #[inline]
    pub fn send_frame(&mut self, ends: &Ends, len: usize, fill: impl FnOnce(&mut [u8])) {
        if len <= MOST_BYTES {
            return self.push(ends, record::FRAME, len, fill);
        }
        let mut frame = vec![0; len];
        fill(&mut frame);
        for (index, part) in frame.chunks(MOST_BYTES).enumerate() {
            let kind = if (index + 1) * MOST_BYTES < len { record::FRAME_START } else { record::FRAME };
            self.push(ends, kind, part.len(), |into| into.copy_from_slice(part));
        }
    }

    /// How many bytes a stream may send now.
    pub fn bulk_room(&mut self, ends: &Ends, id: u64) -> usize {
        if !self.has_room(ends) {
            if !self.refused.contains(&id) {
                self.refused.push(id);
            }
            return 0;
        }
        self.next_block = Blocks::free(&ends.own);
        if self.next_block.is_some() { BLOCK } else { MOST_BYTES - STREAM }
    }

    pub fn send_bulk(
        &mut self,
        ends: &Ends,
        blocks: &mut Blocks,
        piece: Piece,
        fill: impl FnOnce(&mut [u8]),
    ) {
        let Piece { id, len, .. } = piece;
        let Some(block) = self.next_block.take() else {
            return self.push(ends, record::PIECE, STREAM + len, |into| {
                into[..STREAM].copy_from_slice(&id.to_ne_bytes());
                fill(&mut into[STREAM..]);
            });
        };
        let block = blocks.lend(&ends.own, block, piece, fill);
        self.lent += 1;
        self.push_words(ends, record::LOAN, [id, block as u64, len as u64]);
    }

    pub fn push_words<const N: usize>(&mut self, ends: &Ends, kind: u8, words: [u64; N]) {
        let bytes = words.map(u64::to_ne_bytes);
        self.push(ends, kind, size_of_val(&bytes), |into| into.copy_from_slice(bytes.as_flattened()));
    }

    /// Ends the link at once. Says whether the peer must be woken.
    pub fn close(self, ends: &Ends) -> bool {
        self.writer.push_last(&ring(ends), record::CLOSE);
        ring(ends).must_wake(Word::ReaderSleeps) || self.must_wake
    }

    pub fn backlog(&self) -> usize {
        self.backlog.0.len()
    }

    /// Whether it waits for the peer to read.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.finishing || !self.refused.is_empty() || !self.backlog.0.is_empty()
    }

    /// Whether [`resume`](Self::resume) would do something.
    pub fn may_resume(&mut self, ends: &Ends) -> bool {
        if self.is_waiting() != self.asks {
            self.asks = !self.asks;
            if self.asks {
                ring(ends).announce(Word::WantsRoom)
            } else {
                ring(ends).store(Word::WantsRoom, 0, Relaxed)
            }
        }
        match self.backlog.0.front() {
            Some(&(_, len)) => self.writer.has_room(&ring(ends), len.into()),
            None if !self.refused.is_empty() => self.patience_ends.is_none() || self.has_room(ends),
            None => self.finishing && self.writer.is_consumed(&ring(ends)),
        }
    }

    /// Sends what waited. Tells `writable` of each stream that may go on, and says whether all has arrived.
    pub fn resume(&mut self, ends: &Ends, now: Instant, writable: impl FnMut(u64)) -> bool {
        let (lines, (records, bytes)) = (ring(ends), &mut self.backlog);
        let before = records.len();
        while let Some((kind, len)) =
            records.pop_front_if(|(_, len)| self.writer.has_room(&lines, (*len).into()))
        {
            self.writer.push(&lines, kind, len.into(), |into| _ = std::io::Read::read_exact(bytes, into));
        }
        self.must_wake |= records.len() < before && lines.must_wake(Word::ReaderSleeps);
        if records.is_empty() && bytes.capacity() > 1 << 20 {
            self.backlog = Default::default();
        }
        if self.has_room(ends) {
            self.patience_ends = None;
            self.refused.drain(..).for_each(writable);
        } else if !self.refused.is_empty() {
            self.patience_ends.get_or_insert(now + self.window.patience);
        }
        let flushed = self.finishing && self.backlog.0.is_empty() && self.writer.is_consumed(&lines);
        self.finishing &= !flushed;
        flushed
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.patience_ends.filter(|_| self.backlog.0.is_empty())
    }

    pub fn tick(&mut self, now: Instant) {
        if self.deadline().is_some_and(|due| due <= now) {
            (self.stuck_at, self.patience_ends) = (Some(self.returned), None);
        }
    }

    fn has_room(&mut self, ends: &Ends) -> bool {
        let is_full = |outlet: &Self| {
            outlet.lent.wrapping_sub(outlet.returned) >= outlet.written_off + outlet.window.blocks
        };
        if is_full(self) || self.written_off > 0 {
            self.returned = ends.theirs.returned(ends.me).load(Acquire);
            let held = self.lent.saturating_sub(self.returned);
            self.written_off =
                if self.stuck_at == Some(self.returned) { held } else { self.written_off.min(held) };
        }
        self.backlog.0.is_empty() && !is_full(self)
    }

    #[inline]
    fn push(&mut self, ends: &Ends, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) {
        let lines = ring(ends);
        if self.backlog.0.is_empty() && self.writer.has_room(&lines, len) {
            self.writer.push(&lines, kind, len, fill);
            self.must_wake |= lines.must_wake(Word::ReaderSleeps);
        } else {
            self.defer(kind, len, fill);
        }
    }

    #[inline(never)]
    fn defer(&mut self, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) {
        let mut record = [0; MOST_BYTES];
        fill(&mut record[..len]);
        self.backlog.0.push_back((kind, len as u16));
        self.backlog.1.extend(&record[..len]);
    }
}
