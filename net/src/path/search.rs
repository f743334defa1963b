//! Finds a way to each peer, and another when that one breaks or a better one appears.
//!
//! All of a peer's addresses are asked at once, in datagrams of several sizes, and a little later the
//! relay. The first answer gives the path, its round trip and its MTU. A question makes the peer ask too,
//! which opens both NATs. Datagrams from an address that never sent a signed probe are dropped.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use ring::hmac;
use rustc_hash::FxHashMap;

use super::{LEAST_MTU, NEAR, Path, probe::Probe};
use crate::{
    Roster,
    io::Route,
    relay::{self, Id},
    signed::Serials,
};

/// Jumbo frames, Ethernet under IPv4 and IPv6, and any path.
const SIZES: [u16; 4] = [8952, 1472, 1452, LEAST_MTU];
const LOOPBACK_SIZES: [u16; 2] = [16000, 1472];
const RELAYED_SIZES: [u16; 3] = [1472 - relay::HEADER as u16, 1452 - relay::HEADER as u16, LEAST_MTU];
const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY_WHILE_RELAYED: Duration = Duration::from_secs(4);
/// How long direct paths are tried alone.
const HEAD_START: Duration = Duration::from_millis(150);
/// How long a peer has for its first sign of life.
pub(crate) const SEARCH_TIME: Duration = Duration::from_secs(20);
/// How long a path that may be near is asked again.
const SECOND_LOOKS: Duration = Duration::from_millis(12);
const MAX_SOURCES: usize = 16;

#[derive(Debug, Default)]
struct Peer {
    path: Option<Path>,
    /// Where its probes came from, oldest first, and the size of the first from there.
    sources: VecDeque<(SocketAddr, u16)>,
    /// Where the relay last saw it.
    seen_at: Option<SocketAddr>,
    serials: Serials,
    probes_sent: u64,
    is_sought: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Goal {
    /// A first path, for a connection.
    First,
    /// A direct one, in place of the relay.
    Direct,
    /// Any, in place of one that this rank or the peer has found broken.
    Another { is_stranded: bool },
}

#[derive(Debug)]
struct Search {
    peer: usize,
    goal: Goal,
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
    pub relay: Option<relay::Client>,
}

impl Paths {
    pub fn new(me: usize, roster: Arc<Roster>, now: Instant) -> Self {
        let (peers, by_source, searches, outgoing, relay) = Default::default();
        Self {
            me,
            key: roster.probe_key.key(),
            roster,
            epoch: now,
            peers,
            by_source,
            searches,
            outgoing,
            relay,
        }
    }

    /// Looks for a first path, unless that was done before.
    pub fn search(&mut self, peer: usize, now: Instant) {
        if !std::mem::replace(&mut self.peers.entry(peer).or_default().is_sought, true) {
            self.begin(peer, Goal::First, now);
        }
    }

    /// Looks for another path, since the present one has gone silent for this rank or for the peer.
    pub fn search_again(&mut self, peer: usize, is_stranded: bool, now: Instant) {
        let is_under_way =
            self.searches.iter().any(|search| search.peer == peer && search.goal != Goal::Direct);
        if !is_under_way && self.peers.get(&peer).is_some_and(|known| known.path.is_some()) {
            self.begin(peer, Goal::Another { is_stranded }, now);
            self.relay.iter_mut().for_each(|relay| relay.refresh(now));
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
        let own = known.path.filter(|path| !path.is_relayed() || path.address == source);
        own.unwrap_or(Path { address: source, round_trip: FIRST_RETRY, mtu })
    }

    /// Notes that the peer's connection takes this path. Only a relayed one is not the end of the search.
    pub fn settle(&mut self, peer: usize, path: Path, now: Instant) {
        self.peers.entry(peer).or_default().path = Some(path);
        self.searches.retain(|search| search.peer != peer);
        if path.is_relayed() {
            self.begin(peer, Goal::Direct, now);
        }
    }

    /// Stops looking for a peer that is gone.
    pub fn forget(&mut self, peer: usize) {
        self.searches.retain(|search| search.peer != peer);
        let known = self.peers.entry(peer).or_default();
        (known.path, known.is_sought) = (None, true);
    }

    /// Takes in a probe. If it shows a path that the peer's connection is to take, returns that.
    pub fn handle(&mut self, now: Instant, route: Route, datagram: &[u8]) -> Option<(usize, Path)> {
        let probe = Probe::decode(&self.key, datagram).filter(|probe| probe.size >= LEAST_MTU)?;
        let peer = Some(probe.from).filter(|&peer| peer != self.me && peer < self.roster.members.len())?;
        let known = self.peers.entry(peer).or_default();
        if probe.to != self.me || !known.serials.admit(probe.serial) {
            return None;
        }
        let has_moved = probe.seen_at.is_some_and(|seen_at| known.seen_at.replace(seen_at) != Some(seen_at));
        let is_new = self.note_source(peer, route.remote, probe.size) | has_moved;
        if probe.is_answer {
            return self.on_answer(now, route.remote, probe).map(|path| (peer, path));
        }
        self.send(route, Probe { is_answer: true, from: self.me, to: peer, ..probe });
        self.search(peer, now);
        if probe.is_stranded {
            self.search_again(peer, false, now);
        }
        // The peer may have started or moved only now, after this rank's last round.
        if let Some(search) = self.searches.iter_mut().find(|search| search.peer == peer && is_new) {
            search.next_round = now;
        }
        None
    }

    fn on_answer(&mut self, now: Instant, address: SocketAddr, probe: Probe) -> Option<Path> {
        let (peer, asked_at) = (probe.from, self.epoch.checked_add(Duration::from_micros(probe.sent_at))?);
        let search = self.searches.iter_mut().find(|search| search.peer == peer)?;
        let found = Path { address, round_trip: now.saturating_duration_since(asked_at), mtu: probe.size };
        let path = self.peers.entry(peer).or_default().path.get_or_insert(found);
        if search.goal != Goal::First {
            // An answer to an earlier search says nothing of the present.
            let is_fresh = asked_at + Duration::from_micros(1) >= search.began;
            let is_wanted = is_fresh && !(search.goal == Goal::Direct && found.is_relayed());
            let (old, stays) = (*path, path.address == address);
            is_wanted.then(|| self.settle(peer, if stays { old } else { found }, now))?;
            return (!stays).then_some(found);
        }
        if (path.address, path.mtu) != (address, probe.size) {
            return None;
        }
        path.round_trip = path.round_trip.min(found.round_trip);
        let path = *path;
        search.answers += 1;
        // A process that is starting answers late, and only a second look tells that from distance.
        if path.round_trip >= NEAR && path.round_trip * search.answers < SECOND_LOOKS {
            self.ask(now, peer, Goal::First, address, &[path.mtu]);
            return None;
        }
        // The lower number dials. The other keeps asking until then, so that it notices if that never happens.
        (self.me < peer).then(|| (self.settle(peer, path, now), path).1)
    }

    /// When [`tick`](Self::tick) or the relay's client has work.
    pub fn deadline(&self) -> Option<Instant> {
        self.searches
            .iter()
            .map(|search| search.next_round)
            .chain(self.relay.as_ref().map(relay::Client::deadline))
            .min()
    }

    /// Asks again where that is due, and tells `failed` of each search that has run out of time.
    pub fn tick(&mut self, now: Instant, mut failed: impl FnMut(usize, String)) {
        let mut searches = std::mem::take(&mut self.searches);
        searches.retain_mut(|Search { peer, goal, began, next_round, .. }| {
            if *next_round > now {
                return true;
            }
            let (age, addresses) = (now - *began, self.candidates(*peer));
            if *goal == Goal::First && age > SEARCH_TIME {
                failed(*peer, self.explain_failure(&addresses, now));
                return false;
            }
            let slowest = if *goal == Goal::Direct { SLOWEST_RETRY_WHILE_RELAYED } else { SLOWEST_RETRY };
            *next_round = now + (age / 2).clamp(FIRST_RETRY, slowest);
            for address in addresses {
                self.ask(
                    now,
                    *peer,
                    *goal,
                    address,
                    if address.ip().is_loopback() { &LOOPBACK_SIZES } else { &SIZES },
                );
            }
            if self.relay.is_some() && *goal != Goal::Direct && age >= HEAD_START {
                self.ask(now, *peer, *goal, self.roster.members[*peer].relay_id.address(), &RELAYED_SIZES);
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

    fn begin(&mut self, peer: usize, goal: Goal, now: Instant) {
        self.searches.retain(|search| search.peer != peer);
        self.searches.push(Search { peer, goal, began: now, next_round: now, answers: 0 });
    }

    fn explain_failure(&self, addresses: &[SocketAddr], now: Instant) -> String {
        let relay = match &self.relay {
            None => "and this job has no relay".into(),
            Some(relay) if relay.is_silent(now) => {
                format!("nor from the job's relay at {:?}", relay.addresses())
            }
            Some(_) => "nor through the job's relay, so the rank may have ended".into(),
        };
        format!(
            "no answer over UDP at {addresses:?}, {relay}; open some UDP ports in both hosts' firewalls, and name \
             them in RANKWISE_PORTS"
        )
    }

    /// The addresses at which the peer might be reached without the relay.
    fn candidates(&self, peer: usize) -> Vec<SocketAddr> {
        let mut addresses = self.roster.members[peer].addresses.clone();
        if let Some(known) = self.peers.get(&peer) {
            addresses.extend(known.sources.iter().map(|&(source, _)| source).chain(known.seen_at));
        }
        addresses.retain(|&address| Id::at(address).is_none() && address.port() != 0);
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }

    fn ask(&mut self, now: Instant, to: usize, goal: Goal, remote: SocketAddr, sizes: &[u16]) {
        let (sent_at, is_stranded) =
            ((now - self.epoch).as_micros() as u64, goal == Goal::Another { is_stranded: true });
        for &size in sizes {
            let probe = Probe {
                is_answer: false,
                is_stranded,
                from: self.me,
                to,
                serial: 0,
                sent_at,
                size,
                seen_at: None,
            };
            self.send(Route::to(remote), probe);
        }
    }

    /// Numbers a probe, and adds where this rank is seen.
    fn send(&mut self, route: Route, probe: Probe) {
        let serial = &mut self.peers.entry(probe.to).or_default().probes_sent;
        *serial += 1;
        let seen_at =
            self.relay.as_ref().and_then(relay::Client::seen_at).filter(|at| !at.ip().is_loopback());
        self.outgoing.push_back((route, Probe { serial: *serial, seen_at, ..probe }));
    }

    /// Says whether the source is new.
    fn note_source(&mut self, peer: usize, source: SocketAddr, size: u16) -> bool {
        let is_new = self.by_source.insert(source, peer) != Some(peer);
        let Peer { sources, path, .. } = self.peers.entry(peer).or_default();
        sources.extend(is_new.then_some((source, size)));
        if sources.len() > MAX_SOURCES {
            let is_in_use = path.is_some_and(|path| path.address == sources[0].0);
            sources.remove(is_in_use.into()).map(|(oldest, _)| self.by_source.remove(&oldest));
        }
        is_new
    }
}
