//! The one binary tree over the ranks, which all logarithmic algorithms share.
//!
//! Its subtrees are the aligned blocks whose length is a power of two, cut off at the last rank.
//! It does not depend on the root, so neither does the bracketing of a reduction.

use std::ops::Range;

use crate::schedule::{Place, Plan};

/// 1, 2, 4 and so on, below `ranks`.
pub(super) fn distances(ranks: usize) -> impl DoubleEndedIterator<Item = usize> + use<> {
    (0..ranks.next_power_of_two().ilog2()).map(|level| 1 << level)
}

/// The two subtrees of up to `distance` ranks that join around `rank`, if there are two.
pub(super) fn halves(rank: usize, distance: usize, ranks: usize) -> Option<(Range<usize>, Range<usize>)> {
    let start = rank - rank % (2 * distance);
    let middle = start + distance;
    (middle < ranks).then(|| (start..middle, middle..ranks.min(middle + distance)))
}

/// Combines `own` with the next message from every other rank.
pub(super) fn fold_all(plan: &mut Plan, own: Place, into: Place) {
    let me = plan.rank();
    plan.fold_tree((0..plan.ranks()).map(|rank| (rank..rank + 1, Plan::operand(rank, me, own))), into);
}

/// A rank's place in a binomial tree. Each subtree is led by the root if it holds it, and otherwise
/// by its first rank.
pub(super) struct Node {
    rank: usize,
    all: usize,
    /// The largest subtree that this rank leads.
    pub ranks: Range<usize>,
    pub parent: Option<usize>,
}

impl Node {
    pub fn new(rank: usize, all: usize, root: usize) -> Self {
        let mut node = Self { rank, all, ranks: rank..rank + 1, parent: None };
        for (left, right) in distances(all).filter_map(|distance| halves(rank, distance, all)) {
            let both = left.start..right.end;
            let leader = if both.contains(&root) { root } else { both.start };
            if leader != rank {
                node.parent = Some(leader);
                break;
            }
            node.ranks = both;
        }
        node
    }

    /// Each child and its subtree, from the nearest to the farthest.
    pub fn children(&self) -> impl DoubleEndedIterator<Item = (usize, Range<usize>)> + '_ {
        let joins = distances(self.all).filter_map(|distance| halves(self.rank, distance, self.all));
        let led = joins.filter(|(left, right)| self.ranks.start <= left.start && right.end <= self.ranks.end);
        led.map(|(left, right)| if left.contains(&self.rank) { right } else { left })
            .map(|other| (other.start, other))
    }

    /// Where this rank holds the parts of its subtree: in `all` at the root, in `mine` at a leaf.
    pub fn staging(&self, plan: &mut Plan, all: Place, mine: Place) -> Place {
        match self.parent {
            None => all,
            Some(_) if self.ranks.len() == 1 => mine,
            Some(_) => plan.scratch(self.ranks.len() * mine.len),
        }
    }

    /// The parts of `ranks`, of `each` bytes, within the staging place.
    pub fn parts(&self, staging: Place, ranks: Range<usize>, each: usize) -> Place {
        staging.slice((ranks.start - self.ranks.start) * each..(ranks.end - self.ranks.start) * each)
    }
}
