//! The blocks in which bulk data passes from one rank to another.

use std::sync::{
    Arc,
    atomic::Ordering::{Acquire, Relaxed, Release},
};

use super::segment::{BLOCK, BLOCKS, Segment};
use crate::{Content, Piece};

/// A rank's own blocks. The first free one is the most likely to be in a cache.
#[derive(Debug, Default)]
pub(super) struct Blocks {
    /// For each that may have pages: what it holds, if others may want that too, and how much.
    contents: Vec<Option<(Content, usize)>>,
}

impl Blocks {
    pub fn free(own: &Segment) -> Option<usize> {
        own.lent().iter().position(|lent| lent.load(Acquire) == 0)
    }

    /// Lends a block that holds `content` already, or else has `fill` write to the `free` one.
    pub fn lend(&mut self, own: &Segment, free: usize, piece: Piece, fill: impl FnOnce(&mut [u8])) -> usize {
        let content = piece.content.map(|content| (content, piece.len));
        let block = content
            .and_then(|_| self.contents.iter().position(|held| *held == content))
            .unwrap_or_else(|| {
                own.write_block(free, piece.len, fill);
                self.contents.resize(self.contents.len().max(free + 1), None);
                self.contents[free] = content;
                free
            });
        own.lent()[block].fetch_add(1, Relaxed);
        block
    }

    pub fn trim(&mut self, own: &Segment) {
        let is_free = |&block: &usize| own.lent()[block].load(Acquire) == 0;
        let last_lent = (0..self.contents.len()).rfind(|block| !is_free(block));
        (0..self.contents.len()).filter(is_free).for_each(|block| own.discard_block(block));
        self.contents = vec![None; last_lent.map_or(0, |block| block + 1)];
    }
}

/// The two ends of a link, as its loans need them.
pub(super) struct Ends {
    pub own: Arc<Segment>,
    pub theirs: Arc<Segment>,
    pub me: usize,
    pub peer: usize,
}

/// A peer's block, which goes back when this is dropped.
pub(super) struct Loan {
    ends: Arc<Ends>,
    block: usize,
    len: usize,
}

impl Loan {
    pub fn new(ends: &Arc<Ends>, block: usize, len: usize) -> Option<Self> {
        (block < BLOCKS && len <= BLOCK).then(|| Self { ends: ends.clone(), block, len })
    }
}

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        self.ends.theirs.read_block(self.block, self.len)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.ends.theirs.lent()[self.block].fetch_sub(1, Release);
        self.ends.own.returned(self.ends.peer).fetch_add(1, Release);
    }
}
