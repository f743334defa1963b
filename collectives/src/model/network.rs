//! The simulated links, and each rank's end of them.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use rustc_hash::FxHashMap;

use crate::{
    Arrival, Contract, Cost, Exchange, Fault, Handle, Map, Outgoing, element::Signature, map::HEADERS,
};

/// Messages share a link in turns of this many bytes. It is odd, so that operands get cut in two.
const CHUNK: usize = 4093;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Wake { rank: usize },
    ReachDownlink { message: usize, len: usize },
    Deliver { message: usize, len: usize },
}

#[derive(Default)]
struct Message {
    from: usize,
    to: usize,
    envelope: Option<(usize, Signature, Contract)>,
    /// Bytes that were sent and not yet read, of which the first `available` have arrived.
    bytes: VecDeque<u8>,
    available: usize,
    announced: bool,
    expected: bool,
    /// When its last chunk has left the uplink.
    sendable_at: u64,
}

#[derive(Default, Clone)]
struct Host {
    contract: Option<Contract>,
    heard: Option<Contract>,
    sent: usize,
    received: usize,
}

/// Times are in nanoseconds.
pub(super) struct Network<'a> {
    map: &'a Map,
    now: u64,
    /// By time, and then in the order in which they were made.
    events: BinaryHeap<Reverse<(u64, u64, Event)>>,
    events_made: u64,
    hosts: Vec<Host>,
    /// When each uplink and downlink is free: the ranks' own, and then the sites'.
    free_at: Vec<[u64; 2]>,
    messages: Vec<Message>,
    by_address: FxHashMap<(usize, usize, u32), usize>,
}

impl<'a> Network<'a> {
    pub fn new(ranks: usize, map: &'a Map) -> Self {
        let (events, messages, by_address) = Default::default();
        let hosts = vec![Host::default(); ranks];
        let mut network = Self {
            map,
            now: 0,
            events,
            events_made: 0,
            hosts,
            free_at: vec![[0; 2]; 2 * ranks],
            messages,
            by_address,
        };
        (0..ranks).for_each(|rank| network.schedule(0, Event::Wake { rank }));
        network
    }

    pub fn now(&self) -> f64 {
        self.now as f64 / 1e9
    }

    pub fn port(&mut self, rank: usize) -> Port<'_, 'a> {
        Port { network: self, rank }
    }

    /// Lets time pass until some rank has something to do.
    pub fn next_news(&mut self) -> Option<usize> {
        loop {
            let event;
            Reverse((self.now, _, event)) = self.events.pop()?;
            match event {
                Event::Wake { rank } => return Some(rank),
                Event::ReachDownlink { message, len } => {
                    let Message { from, to, announced, .. } = self.messages[message];
                    let (link, busy, _) = self.link(to, from, len, announced);
                    // The downlink takes the chunk in as the uplink gives it out.
                    let at = self.now.max(self.free_at[link][1] + busy);
                    self.free_at[link][1] = at;
                    self.schedule(at, Event::Deliver { message, len });
                }
                Event::Deliver { message, len } => return Some(self.deliver(message, len)),
            }
        }
    }

    /// Checks that every message was read, and returns the most that one rank sent or received.
    pub fn finish(self) -> usize {
        let read = |message: &Message| message.expected && message.announced && message.bytes.is_empty();
        assert!(self.messages.iter().all(read), "a message was left unread");
        self.hosts.iter().map(|host| host.sent.max(host.received)).max().unwrap_or(0)
    }

    fn deliver(&mut self, message: usize, len: usize) -> usize {
        let message = &mut self.messages[message];
        let host = &mut self.hosts[message.to];
        let (.., theirs) = message.envelope.expect("a chunk follows its envelope");
        let ours = host.contract.expect("every rank has begun");
        assert!(ours.agrees_with(&theirs), "contracts differ: {:?}", ours.contrast(&theirs));
        host.heard.get_or_insert(theirs);
        host.received += usize::from(!message.announced);
        message.announced = true;
        message.available += len;
        message.to
    }

    /// The link that `rank` uses with `peer`, how long a chunk occupies it, and the latency.
    fn link(&self, rank: usize, peer: usize, len: usize, announced: bool) -> (usize, u64, u64) {
        let (here, there) = (self.map.locations()[rank], self.map.locations()[peer]);
        let (link, cost) = if (here.site, here.host) == (there.site, there.host) {
            (rank, Cost::SHARED)
        } else if !self.map.is_wide() {
            (self.hosts.len() + self.map.cluster_of(rank), Cost::LOCAL)
        } else if here.site == there.site {
            (rank, Cost::LOCAL)
        } else {
            let (latency, bandwidth) = (here.latency.min(there.latency), here.bandwidth);
            (
                self.hosts.len() + self.map.cluster_of(rank),
                Cost { latency, bandwidth, overhead: HEADERS / bandwidth },
            )
        };
        let busy = f64::from(!announced) * cost.overhead + len as f64 / cost.bandwidth;
        (link, (busy * 1e9) as u64, (cost.latency * 1e9) as u64)
    }

    fn schedule(&mut self, at: u64, event: Event) {
        self.events_made += 1;
        self.events.push(Reverse((at, self.events_made, event)));
    }

    fn message(&mut self, from: usize, to: usize, tag: u32) -> usize {
        *self.by_address.entry((from, to, tag)).or_insert_with(|| {
            self.messages.push(Message { from, to, ..Message::default() });
            self.messages.len() - 1
        })
    }
}

pub(super) struct Port<'n, 'a> {
    network: &'n mut Network<'a>,
    rank: usize,
}

impl Exchange for Port<'_, '_> {
    type Error = Fault;

    fn declare(&mut self, contract: &Contract) -> Result<(), Fault> {
        self.network.hosts[self.rank].contract = Some(*contract);
        Ok(())
    }

    fn heard(&mut self) -> Result<Option<Contract>, Fault> {
        Ok(self.network.hosts[self.rank].heard)
    }

    fn peek(&mut self, from: usize, tag: u32) -> Result<Option<Arrival>, Fault> {
        let message = self.network.message(from, self.rank, tag);
        self.arrival(Handle(message as u64))
    }

    fn write(
        &mut self,
        outgoing: &mut Outgoing,
        ready: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Option<usize>, Fault> {
        let (network, rank) = (&mut *self.network, self.rank);
        let index = network.message(rank, outgoing.to, outgoing.tag);
        if network.messages[index].sendable_at > network.now {
            return Ok(None);
        }
        let len = ready.min(CHUNK);
        let announced = network.messages[index].envelope.is_some();
        let (link, busy, latency) = network.link(rank, outgoing.to, len, announced);
        let (host, message) = (&mut network.hosts[rank], &mut network.messages[index]);
        let chunk = &mut [0; CHUNK][..len];
        fill(chunk);
        message.bytes.extend(&*chunk);
        message.envelope = host.contract.map(|contract| (outgoing.len, outgoing.signature, contract));
        host.sent += usize::from(!announced);
        let left_at = network.free_at[link][0].max(network.now) + busy;
        network.free_at[link][0] = left_at;
        message.sendable_at = left_at;
        network.schedule(left_at, Event::Wake { rank });
        network.schedule(left_at + latency, Event::ReachDownlink { message: index, len });
        Ok(Some(len))
    }

    fn expect(&mut self, from: usize, tag: u32) -> Handle {
        let message = self.network.message(from, self.rank, tag);
        self.network.messages[message].expected = true;
        Handle(message as u64)
    }

    fn arrival(&mut self, message: Handle) -> Result<Option<Arrival>, Fault> {
        let Message { envelope, available, announced, .. } = self.network.messages[message.0 as usize];
        Ok(envelope.filter(|_| announced).map(|(len, signature, _)| Arrival { len, signature, available }))
    }

    fn read(&mut self, message: Handle, len: usize, mut sink: impl FnMut(&[u8])) -> Result<(), Fault> {
        let message = &mut self.network.messages[message.0 as usize];
        message.available -= len;
        let (front, back) = message.bytes.as_slices();
        let in_front = len.min(front.len());
        sink(&front[..in_front]);
        sink(&back[..len - in_front]);
        message.bytes.drain(..len);
        Ok(())
    }
}
