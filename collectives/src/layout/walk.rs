//! Visits the bytes of a layout in wire order, starting anywhere.

use std::ops::Range;

use super::{Layout, Shape};

/// `count` runs of `len` bytes, `stride` apart.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    pub offset: isize,
    pub len: usize,
    pub count: usize,
    pub stride: isize,
    pub flags: bool,
}

// Offsets wrap because a partial sum may overflow where the whole, which is within `reach`, does not.
impl Layout {
    /// Visits the packed bytes `range` of this layout, placed at `origin`.
    #[inline]
    pub(super) fn walk(&self, origin: isize, range: Range<usize>, visit: &mut impl FnMut(Runs)) {
        if range.is_empty() {
            return;
        }
        match &self.0.shape {
            &Shape::Run { flags } => {
                let offset = origin.wrapping_add(self.0.reach.start + range.start as isize);
                visit(Runs { offset, len: range.len(), count: 1, stride: 0, flags });
            }
            Shape::Repeat { stride, inner, .. } => inner.walk_copies(origin, *stride, range, visit),
            Shape::List(entries) => walk_list(entries, origin, range, visit),
        }
    }

    /// Visits the packed bytes `range` of endless copies of this layout, `stride` apart.
    pub(super) fn walk_copies(
        &self,
        origin: isize,
        stride: isize,
        range: Range<usize>,
        visit: &mut impl FnMut(Runs),
    ) {
        let each = self.0.packed;
        let place = |copy: usize| origin.wrapping_add((copy as isize).wrapping_mul(stride));
        let (mut copy, skip) = (range.start / each, range.start % each);
        let mut left = range.len();
        if skip > 0 {
            let len = left.min(each - skip);
            self.walk(place(copy), skip..skip + len, visit);
            (copy, left) = (copy + 1, left - len);
        }
        let count = left / each;
        match self.0.shape {
            Shape::Run { flags } if count > 0 => {
                let offset = place(copy).wrapping_add(self.0.reach.start);
                visit(Runs { offset, len: each, count, stride, flags });
            }
            _ => (copy..copy + count).for_each(|copy| self.walk(place(copy), 0..each, visit)),
        }
        self.walk(place(copy + count), 0..left % each, visit);
    }
}

fn walk_list(entries: &[super::Entry], origin: isize, range: Range<usize>, visit: &mut impl FnMut(Runs)) {
    let first = if range.start == 0 { 0 } else { entries.partition_point(|e| e.packed_end <= range.start) };
    for entry in &entries[first..] {
        let start = entry.packed_end - entry.layout.0.packed;
        if start >= range.end {
            break;
        }
        let inside = range.start.saturating_sub(start)..range.end.min(entry.packed_end) - start;
        entry.layout.walk(origin.wrapping_add(entry.offset), inside, visit);
    }
}
