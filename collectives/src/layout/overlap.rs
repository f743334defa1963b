//! Finds bytes that a layout selects twice, which makes it unfit to receive into.

use super::{Layout, Shape, walk::Runs};

impl Layout {
    /// A byte that is selected twice. The layout must be known to lie within real memory.
    pub(super) fn overlap(&self) -> Option<isize> {
        *self.0.overlap.get_or_init(|| if self.plainly_disjoint() { None } else { self.search_overlap() })
    }

    /// Proves the common shapes disjoint without visiting their runs.
    fn plainly_disjoint(&self) -> bool {
        match &self.0.shape {
            Shape::Run { .. } => true,
            Shape::Repeat { .. } => {
                let (mut axes, mut core) = (Vec::new(), self);
                while let Shape::Repeat { count, stride, inner } = &core.0.shape {
                    axes.push((stride.unsigned_abs(), *count));
                    core = inner;
                }
                axes.sort_unstable();
                let widen = |width, &(stride, count)| (stride >= width).then(|| width + stride * (count - 1));
                axes.iter().try_fold(core.0.reach.len(), widen).is_some() && core.plainly_disjoint()
            }
            Shape::List(entries) => {
                let reach =
                    |e: &super::Entry| (e.layout.0.reach.start + e.offset, e.layout.0.reach.end + e.offset);
                let mut reaches: Vec<_> = entries.iter().map(reach).collect();
                reaches.sort_unstable();
                reaches.windows(2).all(|pair| pair[0].1 <= pair[1].0)
                    && entries.iter().all(|entry| entry.layout.plainly_disjoint())
            }
        }
    }

    fn search_overlap(&self) -> Option<isize> {
        let reach = &self.0.reach;
        let mut seen = vec![0u64; reach.len().div_ceil(64)];
        let mut twice = None;
        // One byte more than the reach is enough to find a repeat, however large the layout is.
        let enough = self.0.packed.min(reach.len() + 1);
        self.walk(
            reach.start.wrapping_neg(),
            0..enough,
            0,
            &mut |Runs { offset, len, count, stride, .. }| {
                for run in 0..count as isize {
                    let start = (offset + run * stride) as usize;
                    twice = twice.or(mark(&mut seen, start, start + len));
                }
            },
        );
        twice.map(|byte| reach.start + byte as isize)
    }
}

/// Sets the bits `start..end`, and returns one that was set already.
fn mark(bits: &mut [u64], mut start: usize, end: usize) -> Option<usize> {
    while start < end {
        let (word, bit) = (start / 64, start % 64);
        let len = (end - start).min(64 - bit);
        let mask = (u64::MAX >> (64 - len)) << bit;
        if bits[word] & mask != 0 {
            return Some(word * 64 + (bits[word] & mask).trailing_zeros() as usize);
        }
        bits[word] |= mask;
        start += len;
    }
    None
}
