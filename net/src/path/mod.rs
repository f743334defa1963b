//! Finds a way to each peer, beneath QUIC.
//!
//! All of a peer's addresses are asked at once, in datagrams of several sizes. The first answer
//! gives the path, its round trip and its MTU. Datagrams from an address that never sent a signed
//! probe are dropped here.

mod probe;
pub(crate) mod repair;
pub(crate) mod train;

use std::{
    collections::VecDeque,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use probe::Probe;
pub(crate) use probe::is_probe;
use ring::hmac;
use rustc_hash::FxHashMap;

use crate::{Roster, io::Route};

/// What QUIC needs of every path.
pub(crate) const LEAST_MTU: u16 = 1200;
/// Jumbo frames, Ethernet under IPv4 and IPv6, and any path.
const SIZES: [u16; 4] = [8952, 1472, 1452, LEAST_MTU];
const LOOPBACK_SIZES: [u16; 2] = [16000, 1472];
const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);
/// How long a peer has for its first sign of life.
pub(crate) const SEARCH_TIME: Duration = Duration::from_secs(20);
/// A full datagram is answered this quickly only on a fast local network.
const NEAR: Duration = Duration::from_millis(1);
/// How long a path that may be near is asked again.
const SECOND_LOOKS: Duration = Duration::from_millis(12);
const MAX_SOURCES: usize = 32;

/// A way to a peer that is known to work.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Path {
    pub address: SocketAddr,
    pub round_trip: Duration,
    pub mtu: u16,
}

impl Path {
    /// The longest QUIC packet: on a near path a whole [`train`], and elsewhere with room for [`repair`].
    pub fn packet_size(&self) -> u16 {
        if self.round_trip < NEAR {
            train::capacity(self.mtu)
        } else {
            (self.mtu - repair::OVERHEAD).max(LEAST_MTU)
        }
    }
}

#[derive(Debug, Default)]
struct Peer {
    path: Option<Path>,
    /// Where its probes came from, and the largest from there.
    sources: Vec<(SocketAddr, u16)>,
    searched: bool,
}

#[derive(Debug)]
struct Search {
    peer: usize,
    began: Instant,
    next_round: Instant,
    answers: u32,
}

#[derive(Debug)]
pub(crate) struct Paths {
    me: usize,
    roster: Arc<Roster>,
    key: hmac::Key,
    epoch: Instant,
    peers: FxHashMap<usize, Peer>,
    by_source: FxHashMap<SocketAddr, usize>,
    searches: Vec<Search>,
    outgoing: VecDeque<(Route, Probe)>,
}

impl Paths {
    pub fn new(me: usize, roster: Arc<Roster>, now: Instant) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &roster.probe_key);
        let (peers, by_source, searches, outgoing) = Default::default();
        Self { me, roster, key, epoch: now, peers, by_source, searches, outgoing }
    }

    /// Looks for a path, unless that was done before.
    pub fn search(&mut self, peer: usize, now: Instant) {
        if !std::mem::replace(&mut self.peers.entry(peer).or_default().searched, true) {
            self.searches.push(Search { peer, began: now, next_round: now, answers: 0 });
        }
    }

    pub fn peer_at(&self, source: SocketAddr) -> Option<usize> {
        self.by_source.get(&source).copied()
    }

    /// The path to a peer that dials from `source`, which it does only once it has had an answer.
    pub fn path_for_caller(&mut self, peer: usize, source: SocketAddr) -> Path {
        let known = self.peers.entry(peer).or_default();
        let mtu =
            known.sources.iter().find(|(address, _)| *address == source).map_or(LEAST_MTU, |&(_, size)| size);
        known.path.unwrap_or(Path { address: source, round_trip: FIRST_RETRY, mtu })
    }

    pub fn end_search(&mut self, peer: usize) {
        self.searches.retain(|search| search.peer != peer);
    }

    /// Takes in a probe. If it ends a search, returns the path.
    pub fn handle(&mut self, now: Instant, route: Route, datagram: &[u8]) -> Option<(usize, Path)> {
        let probe = Probe::decode(&self.key, datagram)?;
        let peer = probe.from;
        if probe.to != self.me
            || peer == self.me
            || peer >= self.roster.members.len()
            || probe.size < LEAST_MTU
        {
            return None;
        }
        let is_new = self.note_source(peer, route.remote, probe.size);
        if !probe.is_answer {
            self.outgoing.push_back((route, Probe { is_answer: true, from: self.me, to: peer, ..probe }));
            self.search(peer, now);
            // The peer may have started only now, after this rank's last round.
            if let Some(search) = self.searches.iter_mut().find(|search| search.peer == peer && is_new) {
                search.next_round = now;
            }
            return None;
        }
        let search = self.searches.iter_mut().find(|search| search.peer == peer)?;
        let round_trip = (now - self.epoch).saturating_sub(Duration::from_micros(probe.sent_at));
        let path = self.peers.entry(peer).or_default().path.get_or_insert(Path {
            address: route.remote,
            round_trip,
            mtu: probe.size,
        });
        if (path.address, path.mtu) != (route.remote, probe.size) {
            return None;
        }
        path.round_trip = path.round_trip.min(round_trip);
        let path = *path;
        search.answers += 1;
        // A process that is starting answers late, and only a second look tells that from distance.
        if path.round_trip >= NEAR && path.round_trip * search.answers < SECOND_LOOKS {
            self.ask(now, peer, route.remote, &[path.mtu]);
            return None;
        }
        // The higher number keeps asking until it is dialled, so that it notices if that never happens.
        if self.me < peer {
            self.end_search(peer);
        }
        Some((peer, path))
    }

    /// When [`tick`](Self::tick) has work.
    pub fn deadline(&self) -> Option<Instant> {
        self.searches.iter().map(|search| search.next_round).min()
    }

    /// Asks again where that is due, and tells `failed` of each search that has run out of time.
    pub fn tick(&mut self, now: Instant, mut failed: impl FnMut(usize, String)) {
        let mut searches = std::mem::take(&mut self.searches);
        searches.retain_mut(|search| {
            if search.next_round > now {
                return true;
            }
            let (age, addresses) = (now - search.began, self.candidates(search.peer));
            if age > SEARCH_TIME {
                failed(
                    search.peer,
                    format!("no answer over UDP at {addresses:?}; is a firewall in the way?"),
                );
                return false;
            }
            search.next_round = now + (age / 2).clamp(FIRST_RETRY, SLOWEST_RETRY);
            for address in addresses {
                self.ask(
                    now,
                    search.peer,
                    address,
                    if address.ip().is_loopback() { &LOOPBACK_SIZES } else { &SIZES },
                );
            }
            true
        });
        self.searches = searches;
    }

    #[inline]
    pub fn has_outgoing(&self) -> bool {
        !self.outgoing.is_empty()
    }

    pub fn poll_transmit(&mut self, datagram: &mut Vec<u8>) -> Option<Route> {
        let (route, probe) = self.outgoing.pop_front()?;
        probe.encode(&self.key, datagram);
        Some(route)
    }

    fn candidates(&self, peer: usize) -> Vec<SocketAddr> {
        let mut addresses = self.roster.members[peer].addresses.clone();
        addresses
            .extend(self.peers.get(&peer).iter().flat_map(|known| &known.sources).map(|&(source, _)| source));
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }

    fn ask(&mut self, now: Instant, peer: usize, remote: SocketAddr, sizes: &[u16]) {
        let sent_at = (now - self.epoch).as_micros() as u64;
        for &size in sizes {
            let probe = Probe { is_answer: false, from: self.me, to: peer, sent_at, size };
            self.outgoing.push_back((Route { remote, local: None }, probe));
        }
    }

    /// Says whether the source is new.
    fn note_source(&mut self, peer: usize, source: SocketAddr, size: u16) -> bool {
        let sources = &mut self.peers.entry(peer).or_default().sources;
        let is_new = sources.len() < MAX_SOURCES && !self.by_source.contains_key(&source);
        if is_new {
            sources.push((source, size));
            self.by_source.insert(source, peer);
        }
        is_new
    }
}
