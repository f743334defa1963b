//! One rank's QUIC links. No I/O, and no clock.

mod relayed;

use std::{
    collections::VecDeque,
    net::{Ipv6Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::BytesMut;
use quinn_proto::{DatagramEvent, Endpoint};
use ring::hmac;

use crate::{
    Ending, Error, Event, Identity, Roster,
    io::{Batch, Route},
    path::{Path, PathInfo, PathKind, Paths, is_probe, repair, train::Siding},
    pool::{BLOCK, Pool},
    quic::{Assumption, Connection, Estimate, Outbox, PathState, Uplink, config},
    tls::{SERVER_NAME, Tls},
};

const FRAME_PAYLOAD: usize = 16 << 10;
/// How often paths are checked for having gone silent.
const CHECK_EVERY: Duration = Duration::from_millis(400);

#[derive(Default)]
struct PeerLink {
    connection: Option<Box<Connection>>,
    outbox: Outbox,
    siding: Siding,
    decoder: repair::Decoder,
    assumed: Option<Assumption>,
    heard_at: Option<Instant>,
    wanted: bool,
    ended: bool,
    has_news: bool,
    may_send: bool,
    awaits_turn: bool,
}

impl PeerLink {
    fn attach(&mut self, mut connection: Connection) {
        self.assumed.inspect(|&assumption| connection.assume(assumption));
        self.connection = Some(Box::new(connection));
    }
}

/// The part of [`Peers`](crate::Peers) that goes over QUIC. Their methods of one name do the same.
pub struct Network {
    me: usize,
    roster: Arc<Roster>,
    timeout: Option<Duration>,
    tls: Tls,
    endpoint: Endpoint,
    paths: Paths,
    obituary_key: Option<hmac::Key>,
    uplink: Uplink,
    links: Vec<PeerLink>,
    pub(crate) pool: Pool,
    /// Peers that are wanted, and not yet looked for.
    unsought: Vec<usize>,
    unreachable: Vec<(usize, Ending)>,
    with_news: Vec<usize>,
    senders: VecDeque<usize>,
    /// No timer is due before this.
    next_timer: Option<Instant>,
    next_check: Instant,
    nearest: Duration,
}

impl Network {
    /// Acts as member `me`, and gives up on a peer that is silent for `timeout`.
    pub fn new(
        me: usize,
        roster: Arc<Roster>,
        identity: &Identity,
        timeout: Option<Duration>,
        now: Instant,
    ) -> Result<Self, Error> {
        let tls = Tls::new(identity)?;
        Ok(Self {
            me,
            timeout,
            // Each connection is accepted with its own settings; these admit nobody.
            endpoint: config::endpoint(tls.server(Some([0; 32])), identity.seed_for(me)),
            tls,
            paths: Paths::new(me, roster.clone(), now),
            obituary_key: None,
            uplink: Uplink::new(now),
            links: roster.members.iter().map(|_| PeerLink::default()).collect(),
            roster,
            pool: Pool::default(),
            unsought: Vec::new(),
            unreachable: Vec::new(),
            with_news: Vec::new(),
            senders: VecDeque::new(),
            next_timer: None,
            next_check: now,
            nearest: Duration::MAX,
        })
    }

    /// Of the peers that it has a link to, how many it has lately heard, and how many it has not.
    pub(crate) fn hearing(&self, now: Instant) -> (usize, usize) {
        let lately = self.timeout.map_or(Duration::MAX, |timeout| timeout / 2);
        let is_heard = |link: &&PeerLink| link.heard_at.is_some_and(|heard_at| now - heard_at < lately);
        let open =
            || self.links.iter().filter(|link| !link.ended && (link.wanted || link.connection.is_some()));
        let heard = open().filter(is_heard).count();
        (heard, open().count() - heard)
    }

    /// The way to a connected peer.
    pub(crate) fn path(&self, peer: usize) -> Option<PathInfo> {
        let path = self.links[peer].connection.as_ref()?.path();
        let kind = match path.is_relayed() {
            true => PathKind::Relayed,
            false if self.roster.members[peer].has_address(path.address) => PathKind::Direct,
            false => PathKind::Punched,
        };
        Some(PathInfo { kind, mtu: Some(path.mtu.into()) })
    }

    /// Makes the link to a peer, if there is none.
    pub(crate) fn connect(&mut self, peer: usize) {
        if !std::mem::replace(&mut self.links[peer].wanted, true) {
            self.unsought.push(peer);
        }
    }

    /// The shortest time to a connected peer and back.
    pub(crate) fn round_trip(&self, peer: usize) -> Option<Duration> {
        self.links[peer].connection.as_deref().map(Connection::round_trip)
    }

    /// What has been seen of the path to a connected peer.
    pub fn path_state(&self, peer: usize) -> Option<PathState> {
        self.links[peer].connection.as_deref().map(Connection::state)
    }

    /// Has a far path start from what was measured elsewhere.
    pub fn assume(&mut self, peer: usize, assumption: Assumption) {
        self.uplink.assume(assumption.capacity);
        self.links[peer].assumed = Some(assumption);
        self.links[peer].connection.iter_mut().for_each(|connection| connection.assume(assumption));
    }

    /// Notes that from now on this many members send through this one's uplink.
    pub fn share_uplink(&mut self, senders: usize, now: Instant) {
        self.uplink.share_among(senders, now);
    }

    /// What this member's own link looks like now. The bandwidth is 0 unless it has lately sent much to
    /// at least `witnesses` far peers.
    pub fn estimate(&self, now: Instant, witnesses: usize) -> Estimate {
        let far = || self.links.iter().filter_map(|link| link.connection.as_deref()?.estimate(now));
        let is_known = far().filter(|path| path.bandwidth > 0.0).count() >= witnesses;
        let fastest = far().map(|path| path.bandwidth).fold(0.0, f64::max);
        Estimate {
            bandwidth: if is_known { fastest.min(self.uplink.ceiling()) } else { 0.0 },
            latency: far().map(|path| path.latency).fold(0.0, f64::max),
        }
    }

    /// The shortest time to any peer and back.
    #[inline]
    pub(crate) fn nearest(&self) -> Duration {
        self.nearest
    }

    /// Sends a frame of `len` bytes, which `fill` writes.
    pub fn send_frame(&mut self, peer: usize, len: usize, fill: impl FnOnce(&mut [u8])) {
        if let Some(outbox) = self.outbox(peer) {
            outbox.push_frame(len, fill);
        }
    }

    /// The longest payload that is better sent in a frame, which is handed on only once it is whole.
    pub(crate) fn frame_payload(&self, peer: usize) -> usize {
        self.links[peer]
            .connection
            .as_deref()
            .map_or(usize::MAX, Connection::frame_payload)
            .min(FRAME_PAYLOAD)
    }

    /// How many bytes a bulk stream takes now. After a zero comes [`Event::Writable`].
    pub(crate) fn bulk_room(&mut self, peer: usize, id: u64) -> usize {
        let link = &mut self.links[peer];
        if link.outbox.has_room(id) {
            // The stream's envelope shares the first batch.
            let batch = link.connection.as_deref().map_or(BLOCK, Connection::batch_payload);
            batch - link.outbox.frame_bytes().min(batch / 8)
        } else {
            0
        }
    }

    /// Adds `len` bytes, which `fill` writes and for which there was room, to a bulk stream.
    pub(crate) fn send_bulk(
        &mut self,
        peer: usize,
        id: u64,
        len: usize,
        last: bool,
        fill: impl FnOnce(&mut [u8]),
    ) {
        let piece = self.pool.filled(len, fill);
        if let Some(outbox) = self.outbox(peer) {
            outbox.push_bulk(id, piece, last);
        }
    }

    /// Gives up a bulk stream. The peer may get any part of it.
    pub(crate) fn abandon_bulk(&mut self, peer: usize, id: u64) {
        if let Some(outbox) = self.outbox(peer) {
            outbox.abandon_bulk(id);
        }
    }

    /// Sends no frames after those so far. [`Event::Flushed`] follows.
    pub(crate) fn finish(&mut self, peer: usize) {
        if let Some(outbox) = self.outbox(peer) {
            outbox.finish();
        }
    }

    /// Ends a link at once, and tells the peer if it can.
    pub(crate) fn close(&mut self, peer: usize, now: Instant) {
        self.outbox(peer);
        let link = &mut self.links[peer];
        (link.ended, link.outbox) = (true, Outbox::default());
        link.connection.iter_mut().for_each(|connection| connection.close(now));
        self.unsought.retain(|&other| other != peer);
        self.paths.forget(peer);
    }

    /// Whether [`report`](Self::report) has something to say without any new datagram.
    #[inline]
    pub(crate) fn has_news(&self) -> bool {
        !(self.with_news.is_empty() && self.unreachable.is_empty())
    }

    /// Whether [`poll_transmit`](Self::poll_transmit) may have something without any timer.
    #[inline]
    pub(crate) fn may_transmit(&self) -> bool {
        !self.senders.is_empty() || !self.unsought.is_empty() || self.paths.has_outgoing()
    }

    /// Passes all news to `handle`, each with the peer that it is about.
    pub fn report(&mut self, now: Instant, mut handle: impl FnMut(usize, Event<'_>)) {
        for (peer, ending) in self.unreachable.drain(..) {
            if !std::mem::replace(&mut self.links[peer].ended, true) {
                handle(peer, Event::Ended(ending));
                self.paths.forget(peer);
            }
        }
        for peer in self.with_news.drain(..) {
            let PeerLink { connection, outbox, ended, has_news, .. } = &mut self.links[peer];
            *has_news = false;
            let Some(connection) = connection else { continue };
            let silent_relay = self
                .paths
                .relay
                .as_ref()
                .filter(|relay| connection.path().is_relayed() && relay.is_silent(now));
            connection.report(now, (&mut self.endpoint, &mut self.uplink), outbox, |mut event| {
                if let (Event::Ended(Ending::Lost(reason)), Some(relay)) = (&mut event, silent_relay) {
                    *reason += &format!(
                        ", as its path led through the relay at {:?}, which does not answer",
                        relay.addresses()
                    );
                }
                if !*ended {
                    *ended = matches!(event, Event::Ended(_));
                    handle(peer, event);
                }
            });
            self.nearest = self.nearest.min(connection.round_trip());
            if *ended {
                *outbox = Outbox::default();
                self.paths.forget(peer);
            }
        }
    }

    /// When [`tick`](Self::tick) may have work.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.next_timer.into_iter().chain(self.paths.deadline()).chain(self.uplink.deadline()).min()
    }

    /// Runs the timers that are due.
    #[inline]
    pub fn tick(&mut self, now: Instant) {
        if self.next_timer.is_none_or(|due| due > now) {
            return;
        }
        let checks = now >= self.next_check;
        if checks {
            self.next_check = now + CHECK_EVERY;
        }
        self.next_timer = Some(self.next_check);
        for peer in 0..self.links.len() {
            let Some(connection) = &mut self.links[peer].connection else { continue };
            if checks && connection.check_silence() {
                self.paths.search_again(peer, true, now);
            }
            match connection.deadline() {
                Some(due) if due <= now => {
                    connection.tick(now);
                    self.stir(peer);
                }
                due => self.next_timer = self.next_timer.into_iter().chain(due).min(),
            }
        }
    }

    fn receive_unwrapped(&mut self, now: Instant, Batch { route, stride }: Batch, mut datagrams: BytesMut) {
        let mut peer = self.paths.peer_at(route.remote);
        while !datagrams.is_empty() {
            if is_probe(&datagrams) {
                let probe = datagrams.split_to(stride.min(datagrams.len()));
                if let Some((peer, path)) = self.paths.handle(now, route, &probe) {
                    self.take_path(now, peer, &path);
                }
                peer = self.paths.peer_at(route.remote);
            } else if let Some(peer) = peer {
                self.receive_from(now, peer, Batch { route, stride }, &mut datagrams);
            } else {
                return;
            }
        }
    }

    /// Takes at least one datagram off `datagrams`.
    fn receive_from(&mut self, now: Instant, peer: usize, batch: Batch, datagrams: &mut BytesMut) {
        let (link, first) = (&mut self.links[peer], batch.stride.min(datagrams.len()));
        let (packet, mended) = if link.siding.is_empty() && repair::is_protected(&datagrams[..first]) {
            let (packet, mended) = link.decoder.take(datagrams.split_to(first));
            link.connection.iter_mut().for_each(|to| to.note_protected(packet.iter().len(), mended.len()));
            (packet, mended)
        } else {
            (link.siding.take(datagrams, batch.stride), Vec::new())
        };
        packet
            .into_iter()
            .chain(mended)
            .for_each(|packet| self.receive_packet(now, peer, batch.route, packet));
    }

    fn receive_packet(&mut self, now: Instant, peer: usize, route: Route, packet: BytesMut) {
        match self.endpoint.handle(now, alias(peer), None, None, packet, &mut Vec::new()) {
            Some(DatagramEvent::ConnectionEvent(handle, packet)) => {
                let Some(connection) = &mut self.links[peer].connection else { return };
                connection.receive(handle, packet);
                self.links[peer].heard_at = Some(now);
            }
            Some(DatagramEvent::NewConnection(incoming)) => self.accept(now, peer, route.remote, incoming),
            Some(DatagramEvent::Response(_)) | None => return,
        }
        self.stir(peer);
    }

    fn poll_unwrapped(&mut self, now: Instant, buffer: &mut Vec<u8>) -> Option<Batch> {
        self.unsought.drain(..).for_each(|peer| self.paths.search(peer, now));
        self.paths.tick(now, |peer, cause| self.unreachable.push((peer, Ending::Lost(cause))));
        if let Some(route) = self.paths.poll_transmit(buffer) {
            return Some(Batch { route, stride: buffer.len() });
        }
        loop {
            let (peer, has_turn) = match self.senders.pop_front() {
                Some(peer) => (peer, false),
                None if self.uplink.turns.is_empty() || !self.uplink.is_open(now) => return None,
                None => (self.uplink.turns.pop_front()?, true),
            };
            if let Some(batch) = self.transmit_to(now, peer, has_turn, buffer) {
                self.let_send(peer);
                return Some(batch);
            }
        }
    }

    fn transmit_to(
        &mut self,
        now: Instant,
        peer: usize,
        has_turn: bool,
        buffer: &mut Vec<u8>,
    ) -> Option<Batch> {
        let PeerLink { connection, outbox, may_send, awaits_turn, has_news, .. } = &mut self.links[peer];
        *(if has_turn { &mut *awaits_turn } else { may_send }) = false;
        let connection = connection.as_deref_mut()?;
        let takes_turns = connection.takes_turns();
        connection.feed(now, outbox, &mut self.uplink, has_turn || !takes_turns);
        if takes_turns && connection.wants_turn(now, outbox) && !std::mem::replace(awaits_turn, true) {
            self.uplink.turns.push_back(peer);
        }
        if outbox.has_news() && !std::mem::replace(has_news, true) {
            self.with_news.push(peer);
        }
        let batch = connection.poll_transmit(now, outbox, &mut self.uplink, buffer);
        match batch {
            None => self.next_timer = self.next_timer.into_iter().chain(connection.deadline()).min(),
            // Nobody stays to resend a close, and a peer that misses it must wait.
            Some(batch) if connection.is_closed() && batch.stride == buffer.len() => {
                *buffer = buffer.repeat(3)
            }
            Some(_) => {}
        }
        batch
    }

    fn take_path(&mut self, now: Instant, peer: usize, path: &Path) {
        tracing::debug!(rank = self.me, peer, ?path, "found a path");
        match &mut self.links[peer].connection {
            Some(connection) => connection.migrate(now, path),
            None => self.dial(now, peer, path),
        }
        self.stir(peer);
    }

    fn dial(&mut self, now: Instant, peer: usize, path: &Path) {
        let mut config = self.tls.client(Some(self.roster.members[peer].fingerprint));
        let connection = Connection::new(now, path, self.timeout, |transport| {
            config.transport_config(transport);
            self.endpoint.connect(now, config, alias(peer), SERVER_NAME)
        });
        match connection {
            Ok(connection) => self.links[peer].attach(connection),
            Err(error) => self.unreachable.push((peer, Ending::Lost(error.to_string()))),
        }
    }

    fn accept(&mut self, now: Instant, peer: usize, source: SocketAddr, incoming: quinn_proto::Incoming) {
        if self.me < peer || self.links[peer].connection.is_some() || self.links[peer].ended {
            return self.endpoint.ignore(incoming);
        }
        let mut config = self.tls.server(Some(self.roster.members[peer].fingerprint));
        let path = self.paths.path_for_caller(peer, source);
        let accepted = Connection::new(now, &path, self.timeout, |transport| {
            config.transport_config(transport).migration(false);
            self.endpoint.accept(incoming, now, &mut Vec::new(), Some(Arc::new(config))).map_err(drop)
        });
        // A first packet that was damaged on its way is sent again.
        if let Ok(connection) = accepted {
            self.paths.settle(peer, path, now);
            self.links[peer].attach(connection);
        }
    }

    /// The outbox of a link that has not ended, which is then due to send.
    fn outbox(&mut self, peer: usize) -> Option<&mut Outbox> {
        if self.links[peer].ended {
            return None;
        }
        self.connect(peer);
        self.let_send(peer);
        Some(&mut self.links[peer].outbox)
    }

    fn let_send(&mut self, peer: usize) {
        if !std::mem::replace(&mut self.links[peer].may_send, true) {
            self.senders.push_back(peer);
        }
    }

    fn stir(&mut self, peer: usize) {
        self.let_send(peer);
        if !std::mem::replace(&mut self.links[peer].has_news, true) {
            self.with_news.push(peer);
        }
    }
}

/// The address under which QUIC knows a peer, whatever the real path.
fn alias(peer: usize) -> SocketAddr {
    (Ipv6Addr::from(0xfd << 120 | peer as u128), 1).into()
}
