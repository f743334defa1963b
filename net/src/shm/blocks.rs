//! The blocks in which bulk data passes from one rank to another.

use std::sync::{
    Arc,
    atomic::Ordering::{Acquire, Relaxed, Release},
};

use super::segment::{BLOCK, BLOCKS, Segment};

/// An idle rank keeps the pages of this many blocks.
const KEPT: usize = (1 << 20) / BLOCK;
/// A rank is idle after this many pulses without lending one.
const IDLE_PULSES: u32 = 4;

/// A rank's own blocks. The first free one is the most likely to be in a cache.
#[derive(Debug, Default)]
pub(super) struct Blocks {
    /// None beyond this many holds any pages.
    touched: usize,
    idle_pulses: u32,
}

impl Blocks {
    pub fn free(own: &Segment) -> Option<usize> {
        own.lent().iter().position(|lent| lent.load(Acquire) == 0)
    }

    pub fn lend(&mut self, own: &Segment, block: usize, len: usize, fill: impl FnOnce(&mut [u8])) {
        own.write_block(block, len, fill);
        own.lent()[block].store(1, Relaxed);
        (self.touched, self.idle_pulses) = (self.touched.max(block + 1), 0);
    }

    pub fn pulse(&mut self, own: &Segment) {
        self.idle_pulses = self.idle_pulses.saturating_add(1);
        if self.idle_pulses >= IDLE_PULSES && self.touched > KEPT {
            let is_free = |&block: &usize| own.lent()[block].load(Acquire) == 0;
            let last_lent = (0..self.touched).rfind(|block| !is_free(block));
            (KEPT..self.touched).filter(is_free).for_each(|block| own.discard_block(block));
            (self.touched, self.idle_pulses) = (last_lent.map_or(0, |block| block + 1), 0);
        }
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
        self.ends.theirs.lent()[self.block].store(0, Release);
        self.ends.own.returned(self.ends.peer).fetch_add(1, Release);
    }
}
