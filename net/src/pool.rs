//! Buffers that are used again, which spares the allocator and the page tables.
#![allow(unsafe_code, reason = "clearing a block for every use would cost a pass over all data")]

use std::collections::VecDeque;

use bytes::BytesMut;

/// Holds the largest batch of datagrams.
pub(crate) const BLOCK: usize = 64 << 10;
/// Blocks beyond this many go back to the allocator.
const KEPT: usize = 256;

/// Hands out blocks, and takes each back when all that was cut from it has been dropped.
#[derive(Debug, Default)]
pub(crate) struct Pool {
    /// An empty piece of each lent block, oldest first.
    lent: VecDeque<BytesMut>,
    /// The last one is the most likely to be in a cache.
    free: Vec<BytesMut>,
}

impl Pool {
    /// A block of [`BLOCK`] bytes, which hold anything.
    pub fn take(&mut self) -> BytesMut {
        while let Some(mut block) = self.lent.pop_front_if(|block| block.try_reclaim(BLOCK)) {
            // SAFETY: this is the whole of a block again, and a block starts out initialised.
            unsafe { block.set_len(BLOCK) };
            self.free.push(block);
        }
        // One block that is held for long must not hide all that are behind it.
        if self.free.is_empty() && self.lent.len() > KEPT / 4 {
            self.lent.rotate_left(1);
        }
        self.free.pop().unwrap_or_else(|| BytesMut::zeroed(BLOCK))
    }

    /// The blocks that it keeps.
    pub fn blocks(&self) -> usize {
        self.lent.len() + self.free.len()
    }

    /// The first `len` bytes of a block from [`take`](Self::take).
    pub fn lend(&mut self, mut block: BytesMut, len: usize) -> BytesMut {
        let used = block.split_to(len);
        block.clear();
        if self.lent.len() + self.free.len() >= KEPT {
            self.lent.pop_front();
        }
        self.lent.push_back(block);
        used
    }

    /// `len` bytes, at most a block, that `fill` has written.
    pub fn filled(&mut self, len: usize, fill: impl FnOnce(&mut [u8])) -> bytes::Bytes {
        let mut bytes = if len < BLOCK / 2 {
            BytesMut::zeroed(len)
        } else {
            let block = self.take();
            self.lend(block, len)
        };
        fill(&mut bytes);
        bytes.freeze()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(60_000)]
    fn a_block_comes_back_only_when_nothing_uses_it() {
        let mut pool = Pool::default();
        let first = pool.filled(BLOCK - 5, |bytes| bytes.fill(1));
        let (address, piece) = (first.as_ptr(), first.slice(10..20));
        drop(first);
        let second = pool.filled(BLOCK, |bytes| bytes.fill(2));
        assert_eq!((&piece[..], second.len()), (&[1; 10][..], BLOCK));
        drop(piece);
        assert_eq!(pool.take().as_ptr(), address);
    }
}
