//! One rank's links to all members, each by the best way there is. No socket, and no clock.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    Error, Event, Identity, Memory, Network, Parcel, PathInfo, PathKind, Roster,
    local::Local,
    pool::BLOCK,
    relay,
    shm::{self, Neighbors},
};

/// The length of the longest frame.
pub(crate) const MAX_FRAME: usize = u16::MAX as usize;

/// Carries ordered frames and numbered bulk streams to every member of a roster, this one included.
///
/// A link is made on first use. What is sent to a peer after [`Event::Ended`] is dropped.
pub struct Peers {
    /// The links to the members that share no memory with this one.
    pub network: Network,
    pub(crate) neighbors: Option<Neighbors>,
    /// Whether one of the former was used since this was last cleared.
    pub(crate) used_network: bool,
    me: usize,
    /// Each member's place among the neighbours.
    places: Vec<Option<u32>>,
    local: Local,
}

/// A name for some bytes, which no others ever have.
pub type Content = [u64; 3];

/// The next bytes of a bulk stream.
#[derive(Debug, Clone, Copy)]
pub struct Piece {
    /// The stream's number.
    pub id: u64,
    /// How many.
    pub len: usize,
    /// Whether the stream ends with them.
    pub is_last: bool,
    /// Set if others get the same bytes, which neighbours can then read from one copy.
    pub content: Option<Content>,
}

enum Way<'a> {
    Itself(&'a mut Local),
    Memory(&'a mut Neighbors, usize),
    Network(&'a mut Network),
}

impl Peers {
    /// Acts as member `me`, which offered this `memory`, and gives up on a peer that is silent for `timeout`.
    pub fn new(
        me: usize,
        roster: Arc<Roster>,
        identity: &Identity,
        memory: Option<Memory>,
        timeout: Option<Duration>,
        now: Instant,
    ) -> Result<Self, Error> {
        let neighbors =
            memory.map(|memory| Neighbors::new(me, &roster, memory, timeout, now)).transpose()?.flatten();
        let mut places = vec![None; roster.members.len()];
        (0..)
            .zip(neighbors.iter().flat_map(Neighbors::peers))
            .for_each(|(place, peer)| places[peer] = Some(place));
        Ok(Self {
            network: Network::new(me, roster, identity, timeout, now)?,
            neighbors,
            used_network: false,
            me,
            places,
            local: Local::default(),
        })
    }

    /// Makes the link to a peer, if there is none, as something is expected from it.
    #[inline]
    pub fn connect(&mut self, peer: usize) {
        match self.way(peer) {
            Way::Itself(_) => {}
            Way::Memory(neighbors, place) => neighbors.connect(place),
            Way::Network(network) => network.connect(peer),
        }
    }

    /// Falls back on this relay for the members that cannot be reached otherwise, and hears there of exits.
    pub fn use_relay(&mut self, relay: (relay::Client, ring::hmac::Key)) {
        if self.has_remote() {
            self.network.use_relay(relay);
        }
    }

    /// After a loss: whether this member and those that it hears outnumber the lost one and the silent.
    pub fn hears_most(&self, now: Instant) -> bool {
        let (heard, silent) = self.network.hearing(now);
        heard + self.neighbors.as_ref().map_or(0, |neighbors| neighbors.peers().len()) > silent
    }

    /// The way to a peer, if it is a neighbour or is connected.
    pub fn path(&self, peer: usize) -> Option<PathInfo> {
        let shared = PathInfo { kind: PathKind::SharedMemory, mtu: None };
        if self.is_neighbor(peer) { Some(shared) } else { self.network.path(peer) }
    }

    /// Whether a peer is reached through shared memory.
    pub(crate) fn is_neighbor(&self, peer: usize) -> bool {
        self.places[peer].is_some()
    }

    /// The shortest time to a connected peer and back.
    pub fn round_trip(&self, peer: usize) -> Option<Duration> {
        if self.is_neighbor(peer) { Some(Duration::ZERO) } else { self.network.round_trip(peer) }
    }

    /// The shortest time to any peer and back.
    #[inline]
    pub fn nearest(&self) -> Duration {
        if self.neighbors.is_some() { Duration::ZERO } else { self.network.nearest() }
    }

    /// The longest payload that is better sent in a frame, which is handed on only once it is whole.
    #[inline]
    pub fn frame_payload(&self, peer: usize) -> usize {
        if self.is_neighbor(peer) { shm::FRAME_PAYLOAD } else { self.network.frame_payload(peer) }
    }

    /// Sends a frame of `len` bytes, at most 65,535, which `fill` writes.
    #[inline]
    pub fn send_frame(&mut self, peer: usize, len: usize, fill: impl FnOnce(&mut [u8])) {
        match self.way(peer) {
            Way::Itself(local) => local.push(None, len, fill),
            Way::Memory(neighbors, place) => neighbors.send_frame(place, len, fill),
            Way::Network(network) => network.send_frame(peer, len, fill),
        }
    }

    /// How many bytes a bulk stream takes now. After a zero comes [`Event::Writable`].
    pub fn bulk_room(&mut self, peer: usize, id: u64) -> usize {
        match self.way(peer) {
            Way::Itself(_) => BLOCK,
            Way::Memory(neighbors, place) => neighbors.bulk_room(place, id),
            Way::Network(network) => network.bulk_room(peer, id),
        }
    }

    /// Adds a piece, for which there just was room, to a bulk stream. `fill` writes it if need be.
    pub fn send_bulk(&mut self, peer: usize, piece: Piece, fill: impl FnOnce(&mut [u8])) {
        match self.way(peer) {
            Way::Itself(local) => local.push(Some(piece.id), piece.len, fill),
            Way::Memory(neighbors, place) => neighbors.send_bulk(place, piece, fill),
            Way::Network(network) => network.send_bulk(peer, piece.id, piece.len, piece.is_last, fill),
        }
    }

    /// The frames that wait for a neighbour to read those before them.
    pub fn backlog(&self) -> usize {
        self.neighbors.as_ref().map_or(0, Neighbors::backlog)
    }

    /// Whether a peer is another rank of this process, which [`send_parcel`](Self::send_parcel) reaches.
    pub fn takes_parcels(&self, peer: usize) -> bool {
        self.is_neighbor(peer) && self.neighbors.as_ref().is_some_and(Neighbors::takes_parcels)
    }

    /// Sends all of a bulk stream at once.
    pub fn send_parcel(&mut self, peer: usize, id: u64, parcel: Box<dyn Parcel>) {
        if let Way::Memory(neighbors, place) = self.way(peer) {
            neighbors.send_parcel(place, id, parcel);
        }
    }

    /// Gives up a bulk stream. The peer may get any part of it.
    pub fn abandon_bulk(&mut self, peer: usize, id: u64) {
        if let Way::Network(network) = self.way(peer) {
            network.abandon_bulk(peer, id);
        }
    }

    /// Notes that the frames so far are the last that matter. [`Event::Flushed`] follows, unless the peer is this member.
    pub fn finish(&mut self, peer: usize) {
        match self.way(peer) {
            Way::Itself(_) => {}
            Way::Memory(neighbors, place) => neighbors.finish(place),
            Way::Network(network) => network.finish(peer),
        }
    }

    /// Ends a link at once, and tells the peer if it can.
    pub fn close(&mut self, peer: usize, now: Instant) {
        match self.way(peer) {
            Way::Itself(_) => {}
            Way::Memory(neighbors, place) => neighbors.close(place),
            Way::Network(network) => network.close(peer, now),
        }
    }

    /// Whether [`report`](Self::report) has something to say.
    #[inline]
    pub fn has_news(&self) -> bool {
        self.has_own_news()
            || self.network.has_news()
            || self.neighbors.as_ref().is_some_and(Neighbors::has_news)
    }

    /// Whether some of that is what this member has sent to itself.
    #[inline]
    pub fn has_own_news(&self) -> bool {
        !self.local.is_empty()
    }

    /// Passes all news to `handle`, each with the peer that it is about.
    pub fn report(&mut self, now: Instant, mut handle: impl FnMut(usize, Event<'_>)) {
        self.local.drain(|event| handle(self.me, event));
        if let Some(neighbors) = &mut self.neighbors {
            neighbors.report(now, &mut handle);
        }
        if self.network.has_news() {
            self.network.report(now, handle);
        }
    }

    pub(crate) fn trim(&mut self) {
        self.neighbors.iter_mut().for_each(Neighbors::trim);
        (self.local.pool, self.network.pool) = Default::default();
    }

    /// Whether any member is reached through shared memory.
    #[inline]
    pub fn has_neighbors(&self) -> bool {
        self.neighbors.is_some()
    }

    /// Whether any member is reached over the network.
    #[inline]
    pub fn has_remote(&self) -> bool {
        self.neighbors.as_ref().map_or(0, |neighbors| neighbors.peers().len()) + 1 < self.places.len()
    }

    #[inline]
    fn way(&mut self, peer: usize) -> Way<'_> {
        match (self.places[peer], &mut self.neighbors) {
            (Some(place), Some(neighbors)) => Way::Memory(neighbors, place as usize),
            _ if peer == self.me => Way::Itself(&mut self.local),
            _ => {
                self.used_network = true;
                Way::Network(&mut self.network)
            }
        }
    }
}
