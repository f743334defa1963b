//! Visits the bytes of a layout, starting anywhere in its packed form.

use std::ops::Range;

use super::{Entry, Layout, Shape};

/// Copies of a layout that lie closer than this share cache lines.
const CLOSE: usize = 256;
/// Close copies are visited a run at a time across this many bytes of them, which stay in cache.
const TILE: usize = 8 << 10;

/// `count` runs of `len` bytes: `stride` apart in memory, and `packed_stride` apart when packed.
#[derive(Clone, Copy)]
pub(super) struct Runs {
    pub offset: isize,
    pub packed: usize,
    pub len: usize,
    pub count: usize,
    pub stride: isize,
    pub packed_stride: usize,
    pub flags: bool,
}

impl Runs {
    pub fn one(offset: isize, packed: usize, len: usize, flags: bool) -> Self {
        Self { offset, packed, len, count: 1, stride: 0, packed_stride: 0, flags }
    }
}

type Visit<'a> = &'a mut dyn FnMut(Runs);

// Offsets wrap because a partial sum may overflow where the whole, which is within `reach`, does not.
impl Layout {
    /// Visits the packed bytes `range` of this layout, placed at `origin`, in any order. The first of
    /// them is reported as packed byte `packed`.
    #[inline]
    pub(super) fn walk(&self, origin: isize, range: Range<usize>, packed: usize, visit: Visit<'_>) {
        match &self.0.shape {
            _ if range.is_empty() => {}
            &Shape::Run { flags } => {
                visit(Runs::one(
                    origin.wrapping_add(self.0.reach.start + range.start as isize),
                    packed,
                    range.len(),
                    flags,
                ));
            }
            Shape::Repeat { stride, inner, .. } => inner.walk_copies(origin, *stride, range, packed, visit),
            Shape::List(entries) => walk_list(entries, origin, range, packed, visit),
        }
    }

    /// [`walk`](Self::walk) for endless copies of this layout, `stride` apart.
    pub(super) fn walk_copies(
        &self,
        origin: isize,
        stride: isize,
        range: Range<usize>,
        packed: usize,
        visit: Visit<'_>,
    ) {
        let each = self.0.packed;
        let place = |copy: usize| origin.wrapping_add((copy as isize).wrapping_mul(stride));
        let packed_at = |copy: usize| packed + copy * each - range.start;
        let (first, last) = (range.start.div_ceil(each), range.end / each);
        let (skip, head) = (range.start % each, range.len().min(first * each - range.start));
        self.walk(place(range.start / each), skip..skip + head, packed, visit);
        if first > last {
            return;
        }
        match self.0.shape {
            _ if first == last => {}
            Shape::Run { flags } => {
                let run =
                    Runs::one(place(first).wrapping_add(self.0.reach.start), packed_at(first), each, flags);
                visit(Runs { count: last - first, stride, packed_stride: each, ..run });
            }
            _ if stride.unsigned_abs() <= CLOSE && last - first >= 4 => {
                let tile = (TILE / each.max(stride.unsigned_abs())).max(16);
                for start in (first..last).step_by(tile) {
                    let across = Runs {
                        count: tile.min(last - start),
                        stride,
                        packed_stride: each,
                        ..Runs::one(0, 0, 0, false)
                    };
                    self.walk(place(start), 0..each, packed_at(start), &mut |runs| {
                        visit_across(runs, across, visit)
                    });
                }
            }
            _ => (first..last).for_each(|copy| self.walk(place(copy), 0..each, packed_at(copy), visit)),
        }
        self.walk(place(last), 0..range.end % each, packed_at(last), visit);
    }
}

/// Visits each of `runs` in every copy that `across` spans.
fn visit_across(runs: Runs, across: Runs, visit: Visit<'_>) {
    for run in 0..runs.count {
        let (offset, packed) =
            (runs.offset + run as isize * runs.stride, runs.packed + run * runs.packed_stride);
        visit(Runs { offset, packed, len: runs.len, flags: runs.flags, ..across });
    }
}

fn walk_list(entries: &[Entry], origin: isize, range: Range<usize>, packed: usize, visit: Visit<'_>) {
    let first = if range.start == 0 { 0 } else { entries.partition_point(|e| e.packed_end <= range.start) };
    for entry in &entries[first..] {
        let start = entry.packed_end - entry.layout.0.packed;
        if start >= range.end {
            break;
        }
        let from = range.start.max(start);
        let inside = from - start..range.end.min(entry.packed_end) - start;
        entry.layout.walk(origin.wrapping_add(entry.offset), inside, packed + from - range.start, visit);
    }
}
