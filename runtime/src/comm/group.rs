//! Ordered sets of ranks.

use std::{fmt, sync::Arc};

use rankwise_collectives::Fault;
use rustc_hash::FxHashMap;

/// An ordered set of a job's ranks. It sends no message; [`Comm::create`](crate::Comm::create)
/// makes a communicator of it. Cloning is cheap.
///
/// ```
/// # rankwise::doctest(4, async |world| {
/// let all = world.group();
/// let (front, odd) = (all.include(0..2)?, all.include([3, 1])?);
/// assert_eq!(front.union(&odd), all.include([0, 1, 3])?);
/// assert_eq!(front.intersection(&odd), all.include([1])?);
/// assert_eq!(front.difference(&odd), all.exclude(1..4)?);
/// assert_eq!((odd.len(), odd.translate(0, &all)), (2, Some(3)));
/// assert_eq!(odd.rank(), [None, Some(1), None, Some(0)][world.rank()]);
/// assert!(odd.members().eq([3, 1]) && !odd.is_empty());
/// # Ok(()) });
/// ```
#[derive(Clone)]
pub struct Group {
    me: usize,
    len: usize,
    /// `None` for the first `len` ranks of the world, in order.
    listed: Option<Arc<Listed>>,
}

struct Listed {
    peers: Vec<usize>,
    ranks: FxHashMap<usize, usize>,
}

impl Group {
    pub(crate) fn is_seen_by(&self, me: usize) -> bool {
        self.me == me
    }

    pub(crate) fn world(me: usize, len: usize) -> Self {
        Self { me, len, listed: None }
    }

    /// The group of these ranks of the world, which must be distinct.
    pub(crate) fn of(&self, peers: impl IntoIterator<Item = usize>) -> Self {
        let peers: Vec<_> = peers.into_iter().collect();
        let (len, ranks) = (peers.len(), peers.iter().copied().zip(0..));
        let listed = (!peers.iter().copied().eq(0..len)).then(|| ranks.collect());
        Self { me: self.me, len, listed: listed.map(|ranks| Arc::new(Listed { peers, ranks })) }
    }

    /// The number of members.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no members.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The calling rank's number in this group, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.rank_of(self.me)
    }

    /// The members in order, by their numbers in the world.
    pub fn members(&self) -> impl ExactSizeIterator<Item = usize> + '_ {
        (0..self.len).map(|rank| self.peer(rank))
    }

    /// The number in `other` of this group's member `rank`, if it is in both.
    pub fn translate(&self, rank: usize, other: &Self) -> Option<usize> {
        other.rank_of((rank < self.len).then(|| self.peer(rank))?)
    }

    /// The group of these members, in this order.
    ///
    /// # Errors
    ///
    /// If a rank is out of range or is listed twice.
    pub fn include(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self, Fault> {
        let mut listed = vec![false; self.len];
        let peer = |rank| match listed.get_mut(rank).map(|listed| std::mem::replace(listed, true)) {
            Some(false) => Ok(self.peer(rank)),
            Some(true) => Err(Fault::argument("ranks", format!("has {rank} twice"))),
            None => {
                Err(Fault::argument("ranks", format!("has {rank}, but the group has {} ranks", self.len)))
            }
        };
        Ok(self.of(ranks.into_iter().map(peer).collect::<Result<Vec<_>, _>>()?))
    }

    /// The group of all members but these.
    ///
    /// # Errors
    ///
    /// If a rank is out of range or is listed twice.
    pub fn exclude(&self, ranks: impl IntoIterator<Item = usize>) -> Result<Self, Fault> {
        Ok(self.difference(&self.include(ranks)?))
    }

    /// This group's members, and then those that only `other` has.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        self.of(self.members().chain(other.members().filter(|&peer| !self.contains(peer))))
    }

    /// This group's members that `other` has too.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        self.of(self.members().filter(|&peer| other.contains(peer)))
    }

    /// This group's members that `other` lacks.
    #[must_use]
    pub fn difference(&self, other: &Self) -> Self {
        self.of(self.members().filter(|&peer| !other.contains(peer)))
    }

    /// The number in the world of the member `rank`.
    #[inline]
    pub(crate) fn peer(&self, rank: usize) -> usize {
        self.listed.as_ref().map_or(rank, |listed| listed.peers[rank])
    }

    #[inline]
    pub(crate) fn rank_of(&self, peer: usize) -> Option<usize> {
        self.listed
            .as_ref()
            .map_or((peer < self.len).then_some(peer), |listed| listed.ranks.get(&peer).copied())
    }

    pub(crate) fn contains(&self, peer: usize) -> bool {
        self.rank_of(peer).is_some()
    }

    /// Whether it is just the first `len` ranks of the world, in order.
    pub(crate) fn is_first(&self, len: usize) -> bool {
        self.listed.is_none() && self.len == len
    }

    /// Bytes that tell this group from any other.
    pub(crate) fn key(&self) -> Vec<u8> {
        [self.len].into_iter().chain(self.members()).flat_map(|peer| (peer as u32).to_le_bytes()).collect()
    }
}

impl PartialEq for Group {
    fn eq(&self, other: &Self) -> bool {
        self.members().eq(other.members())
    }
}

impl Eq for Group {}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.members()).finish()
    }
}
