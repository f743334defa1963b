//! [`Peers`] on a real socket, with an emulated link in between on request.

use std::time::{Duration, Instant};

use crate::{
    Link, Peers,
    emulator::Lane,
    io::{Batch, Socket},
};

/// How soon a socket that had no room is tried again.
const RETRY: Duration = Duration::from_micros(500);
/// Batches that one call sends, so that receiving gets its turn.
const SENDS_PER_CALL: usize = 16;

/// A rank's end of the network.
pub struct Node {
    /// The links.
    pub peers: Peers,
    socket: Socket,
    /// The uplink and the downlink.
    lanes: Option<[Lane; 2]>,
    buffer: Vec<u8>,
    /// What `buffer` holds if the socket had no room for it, and when that was.
    unsent: Option<(Batch, Instant)>,
}

impl Node {
    /// Serves `peers`, which act as member `me`, on `socket`.
    pub fn new(peers: Peers, me: usize, mut socket: Socket, link: Option<Link>) -> Self {
        // An answer to a probe that has waited here would make a near path look far.
        socket.discard_waiting();
        Self { peers, socket, lanes: link.map(|link| Lane::pair(link, me)), buffer: Vec::new(), unsent: None }
    }

    /// Whether its packets go through an emulated link.
    pub fn is_emulated(&self) -> bool {
        self.lanes.is_some()
    }

    /// The socket.
    pub fn socket(&self) -> &Socket {
        &self.socket
    }

    /// Reads some datagrams, and says whether there were any. Then runs the timers that are due.
    pub fn receive(&mut self, now: Instant) -> bool {
        let any = match &mut self.lanes {
            None => self.socket.receive(|batch, datagrams| self.peers.receive(now, batch, datagrams)),
            Some([_, downlink]) => {
                let any = self.socket.receive(|batch, datagrams| downlink.push_batch(now, batch, &datagrams));
                while let Some((route, datagram)) = downlink.pop(now) {
                    self.peers.receive(now, Batch { route, stride: datagram.len() }, datagram);
                }
                any
            }
        };
        self.peers.tick(now);
        any
    }

    /// Sends some datagrams, and says whether there were any.
    pub fn transmit(&mut self, now: Instant) -> bool {
        let sent = (0..SENDS_PER_CALL).take_while(|_| self.transmit_batch(now)).count();
        self.release(now);
        sent > 0
    }

    /// Whether there is work to do right now.
    pub fn has_work(&self) -> bool {
        self.peers.has_news() || (self.unsent.is_none() && self.peers.may_transmit())
    }

    /// When there is work even if no datagram comes.
    pub fn deadline(&self) -> Option<Instant> {
        let lanes = self.lanes.iter().flatten().filter_map(Lane::due);
        lanes.chain(self.unsent.map(|(_, since)| since + RETRY)).chain(self.peers.deadline()).min()
    }

    /// Sends all that is ready, without waiting for an emulated link.
    pub fn flush(&mut self, now: Instant) {
        while self.transmit(now) {}
        self.release(now + Duration::from_secs(3600));
    }

    fn transmit_batch(&mut self, now: Instant) -> bool {
        let next = self.unsent.take().map(|(batch, _)| batch).or_else(|| {
            self.buffer.clear();
            self.peers.poll_transmit(now, &mut self.buffer)
        });
        let Some(batch) = next else { return false };
        if let Some([uplink, _]) = &mut self.lanes {
            uplink.push_batch(now, batch, &self.buffer);
        } else if !self.socket.send(batch, &self.buffer) {
            self.unsent = Some((batch, now));
        }
        self.unsent.is_none()
    }

    /// Sends what has passed the emulated uplink by `time`.
    fn release(&mut self, time: Instant) {
        while let Some((route, datagram)) = self.lanes.as_mut().and_then(|[uplink, _]| uplink.pop(time)) {
            self.socket.send(Batch { route, stride: datagram.len() }, &datagram);
        }
    }
}
