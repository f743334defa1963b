//! Exchanges in which each rank has its own list of peers.

use rustc_hash::FxHashMap;

/// Whom a rank sends to and receives from, in a neighbour collective or between two groups.
///
/// A rank may be listed more than once. `None` is a place in a buffer that has no rank.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Partners {
    pub(crate) destinations: Vec<Option<usize>>,
    /// In the order in which their messages were sent.
    pub(crate) sources: Vec<Source>,
    /// The number of parts in the output.
    pub(crate) slots: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Source {
    pub rank: usize,
    pub slot: usize,
    /// How many messages from that rank come before this one.
    pub tag: u32,
}

impl Partners {
    /// The n-th message to a rank fills the n-th slot that it has for this one.
    pub fn new(
        destinations: impl IntoIterator<Item = usize>,
        sources: impl IntoIterator<Item = usize>,
    ) -> Self {
        let sources: Vec<_> = sources.into_iter().map(Some).collect();
        Self::ordered(destinations.into_iter().map(Some).collect(), &sources, 0)
    }

    /// The neighbours in a grid, lower and then upper for each axis. What is sent to the lower one
    /// fills its slot for the upper, even if the two are one rank.
    pub fn grid(neighbours: Vec<Option<usize>>) -> Self {
        Self::ordered(neighbours.clone(), &neighbours, 1)
    }

    /// Each slot that has a rank, and that rank, in the order of the slots.
    pub fn senders(&self) -> Vec<(usize, usize)> {
        let mut senders: Vec<_> = self.sources.iter().map(|source| (source.slot, source.rank)).collect();
        senders.sort_unstable();
        senders
    }

    fn ordered(destinations: Vec<Option<usize>>, sources: &[Option<usize>], swap: usize) -> Self {
        let mut seen = FxHashMap::<usize, u32>::default();
        let source = |slot: usize| {
            let rank = sources[slot]?;
            Some(Source { rank, slot, tag: *seen.entry(rank).and_modify(|count| *count += 1).or_default() })
        };
        let (slots, sources) =
            (sources.len(), (0..sources.len()).map(|slot| slot ^ swap).filter_map(source).collect());
        Self { destinations, sources, slots }
    }
}
