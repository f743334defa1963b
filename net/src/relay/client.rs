//! A member's side of its relay. No I/O, and no clock.

use std::{
    collections::VecDeque,
    net::SocketAddr,
    time::{Duration, Instant},
};

use ring::hmac;

use super::{
    HEADER, Id, Pass, Room,
    packet::{self, Echo, HELLO, Hello, Refusal, WELCOME, Welcome},
};
use crate::{
    io::{Batch, LONGEST_BATCH, Route, TUNNEL},
    signed,
};

/// That keeps the member known to the relay, and a NAT's mapping open.
const HELLO_EVERY: Duration = Duration::from_secs(2);
const QUICKEST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_millis(500);
/// After this long without an answer every address is tried, and TCP too.
const DOUBT: Duration = Duration::from_millis(600);

/// A member's place in its job's room.
#[derive(Debug)]
pub struct Client {
    addresses: Vec<SocketAddr>,
    room: Room,
    key: hmac::Key,
    id: Id,
    serial: u64,
    /// The way that the relay last answered on.
    route: Option<SocketAddr>,
    seen_at: Option<SocketAddr>,
    /// When the oldest hello without an answer was sent, and its serial number.
    unanswered: Option<(Instant, u64)>,
    next_hello: Instant,
    is_leaving: bool,
    /// Where hellos are due, and the ends of the latest.
    due: Vec<SocketAddr>,
    echoes: VecDeque<Echo>,
    refusal: Option<Refusal>,
    /// Packets that did not fit their batch once they were wrapped.
    spilled: (Vec<u8>, usize),
}

impl Client {
    pub(crate) fn new(Pass { addresses, room, key }: Pass, id: Id, now: Instant) -> Self {
        let (serial, route, seen_at, unanswered, is_leaving, due, echoes, refusal, spilled) =
            Default::default();
        let (key, next_hello) = (key.key(), now);
        Self {
            addresses,
            room,
            key,
            id,
            serial,
            route,
            seen_at,
            unanswered,
            next_hello,
            is_leaving,
            due,
            echoes,
            refusal,
            spilled,
        }
    }

    pub(crate) fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// Where packets for the relay go, once it has answered.
    pub(crate) fn route(&self) -> Option<SocketAddr> {
        self.route
    }

    /// The address that the relay sees, which behind a NAT is the only one that others can use.
    pub(crate) fn seen_at(&self) -> Option<SocketAddr> {
        self.seen_at
    }

    pub(crate) fn refusal(&self) -> Option<Refusal> {
        self.refusal
    }

    /// Whether the relay has stopped answering.
    pub(crate) fn is_silent(&self, now: Instant) -> bool {
        self.unanswered.is_some_and(|(since, _)| now >= since + DOUBT)
    }

    /// Says hello at once, as this member's address may have changed.
    pub(crate) fn refresh(&mut self, now: Instant) {
        if self.unanswered.is_none() {
            self.next_hello = now;
        }
    }

    pub(crate) fn leave(&mut self) {
        (self.is_leaving, self.due) = (true, self.route.into_iter().collect());
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.next_hello
    }

    #[inline]
    pub(crate) fn is_relay(&self, source: SocketAddr) -> bool {
        // Ports differ first, which makes this quick for the packets of a direct path.
        source == TUNNEL
            || self.addresses.iter().any(|known| known.port() == source.port() && *known == source)
    }

    /// Takes in a packet from the relay, and gives its sender and payload if it is data.
    pub(crate) fn receive<'p>(
        &mut self,
        now: Instant,
        source: SocketAddr,
        packet: &'p [u8],
    ) -> Option<(Id, &'p [u8])> {
        if let Some(data) = packet::unwrap(packet) {
            return Some(data);
        }
        if let Some((_, refusal)) = Refusal::decode(packet).filter(|(echo, _)| self.echoes.contains(echo)) {
            self.refusal = Some(refusal);
        }
        let welcome: Welcome = signed::verify(|_| self.key.clone(), WELCOME, packet)?;
        self.unanswered.take_if(|(_, first)| welcome.id == self.id && welcome.serial >= *first)?;
        (self.route, self.seen_at, self.refusal) = (Some(source), welcome.seen_at, None);
        // The relay answers where the last hello came from, which must be on the way that works.
        self.next_hello = if welcome.serial == self.serial { now + HELLO_EVERY } else { now };
        None
    }

    /// Writes the next datagrams of its own to the empty `buffer`.
    #[inline]
    pub(crate) fn poll_transmit(&mut self, now: Instant, buffer: &mut Vec<u8>) -> Option<Batch> {
        if !self.spilled.0.is_empty() {
            buffer.append(&mut self.spilled.0);
            return Some(Batch { route: Route::to(self.route?), stride: self.spilled.1 });
        }
        if now >= self.next_hello {
            self.begin_round(now);
        }
        let remote = self.due.pop()?;
        self.serial += 1;
        let hello = Hello { room: self.room, id: self.id, serial: self.serial, is_leaving: self.is_leaving };
        signed::sign(&self.key, HELLO, &hello, buffer);
        self.echoes.truncate(4 * (self.addresses.len() + 1));
        self.echoes.push_front(*buffer.last_chunk()?);
        Some(Batch { route: Route::to(remote), stride: buffer.len() })
    }

    /// Readdresses the datagrams in `buffer`, which lie `stride` apart, to the relay.
    pub(crate) fn wrap(&mut self, to: Id, stride: usize, buffer: &mut Vec<u8>) -> Option<Batch> {
        let (wrapped, wide) = (&mut self.spilled.0, stride + HEADER);
        buffer.chunks(stride).for_each(|payload| packet::wrap(to, payload, wrapped));
        buffer.clear();
        buffer.extend(wrapped.drain(..wrapped.len().min(LONGEST_BATCH / wide * wide)));
        self.spilled.1 = wide;
        Some(Batch { route: Route::to(self.route?), stride: wide })
    }

    fn begin_round(&mut self, now: Instant) {
        let (since, _) = *self.unanswered.get_or_insert((now, self.serial + 1));
        self.next_hello = now + ((now - since) / 2).clamp(QUICKEST_RETRY, SLOWEST_RETRY);
        self.due = match self.route {
            _ if self.is_silent(now) => [TUNNEL].iter().chain(&self.addresses).copied().collect(),
            Some(route) => {
                self.next_hello = now + DOUBT / 2;
                vec![route]
            }
            None => self.addresses.clone(),
        };
    }
}
