//! The members of a communicator.

/// An ordered set of the job's ranks.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Group {
    len: usize,
}

impl Group {
    pub fn all(len: usize) -> Self {
        Self { len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The peer that has this rank in the group.
    pub fn peer(&self, rank: usize) -> usize {
        rank
    }

    pub fn rank_of(&self, peer: usize) -> Option<usize> {
        (peer < self.len).then_some(peer)
    }

    pub fn contains(&self, peer: usize) -> bool {
        self.rank_of(peer).is_some()
    }

    pub fn peers(&self) -> impl Iterator<Item = usize> + '_ {
        (0..self.len).map(|rank| self.peer(rank))
    }
}
