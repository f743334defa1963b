//! [`Peers`] on a real socket, with an emulated link in between on request.

use std::{
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use crate::{
    Emulator, Peers,
    io::{Batch, Port, Readiness, Route},
    shm::Neighbors,
};

/// How soon a socket that had no room is tried again.
const RETRY: Duration = Duration::from_micros(500);
/// Batches that one call sends, so that receiving gets its turn.
const SENDS_PER_CALL: usize = 16;

/// While only neighbours are expected to send, a waiter reads the socket this often.
const GLANCE: Duration = Duration::from_micros(50);
/// It reads all the time for this long after it used the network.
const ATTENTION: Duration = Duration::from_millis(1);
const DISCARDED_READS: usize = 1024;
const SPINS: usize = 16;
/// What wakes a neighbour.
const BELL: &[u8] = b"\x01rwbell";

/// A rank's end of the network.
pub struct Node {
    /// The links.
    pub peers: Peers,
    socket: Box<dyn Port>,
    /// The link in between, if there is one.
    pub emulator: Option<Box<Emulator>>,
    buffer: Vec<u8>,
    /// What `buffer` holds if the socket had no room for it, and when that was.
    unsent: Option<(Batch, Instant)>,
    attends_until: Option<Instant>,
    next_glance: Option<Instant>,
    heard_bell: bool,
}

impl Node {
    /// Serves `peers` on `socket`.
    pub fn new(peers: Peers, mut socket: impl Port + 'static, emulator: Option<Emulator>) -> Self {
        // An answer to a probe that has waited here would make a near path look far.
        (0..DISCARDED_READS).all(|_| socket.receive(&mut |_, _| {}));
        Self {
            peers,
            socket: Box::new(socket),
            emulator: emulator.map(Box::new),
            buffer: Vec::new(),
            unsent: None,
            attends_until: None,
            next_glance: None,
            heard_bell: false,
        }
    }

    /// Registers its socket with the current tokio runtime.
    pub fn readiness(&self) -> std::io::Result<Readiness> {
        self.socket.readiness()
    }

    /// Looks for news, and says whether there was any. It also runs the timers that are due.
    pub fn receive(&mut self, now: Instant) -> bool {
        self.read_socket(now) | self.look(now)
    }

    /// The same for a caller that does so all the time. Among neighbours it spares the system calls.
    #[inline]
    pub fn poll(&mut self, now: Instant) -> bool {
        if !self.peers.has_remote() {
            return self.look(now);
        }
        if std::mem::take(&mut self.peers.used_network) {
            self.attends_until = Some(now + ATTENTION);
        }
        let attends = self.peers.neighbors.is_none() || Some(now) < self.attends_until;
        if !attends && now < *self.next_glance.get_or_insert(now + GLANCE) {
            return self.look(now);
        }
        self.next_glance = None;
        let any = self.read_socket(now);
        self.peers.used_network = any;
        any | self.look(now)
    }

    /// Spins for a moment, or until a neighbour has sent something, if nothing else is likely to come.
    #[inline]
    pub fn await_record(&self) {
        let is_quiet = |neighbors: &&Neighbors| neighbors.is_settled() && !self.peers.has_remote();
        if let Some(neighbors) = self.peers.neighbors.as_ref().filter(is_quiet) {
            (0..SPINS).take_while(|_| !neighbors.has_record()).for_each(|_| std::hint::spin_loop());
        }
    }

    /// Has the neighbours make the socket readable with their next news, or no longer. Says whether
    /// there is news already.
    pub fn set_sleeping(&mut self, sleeps: bool) -> bool {
        self.heard_bell = false;
        self.peers.neighbors.as_mut().is_some_and(|neighbors| {
            neighbors.set_sleeping(sleeps);
            sleeps && neighbors.look()
        })
    }

    /// Whether the one datagram that was to wake a sleeper has been read since.
    #[inline]
    pub fn heard_bell(&self) -> bool {
        self.heard_bell
    }

    /// Sends some datagrams, and says whether there were any.
    #[inline]
    pub fn transmit(&mut self, now: Instant) -> bool {
        if let Some(neighbors) = &mut self.peers.neighbors {
            neighbors.look_at_busy();
            while let Some(port) = neighbors.next_bell() {
                let route = Route::to((Ipv4Addr::LOCALHOST, port).into());
                self.socket.send(Batch { route, stride: BELL.len() }, BELL);
            }
        }
        if !self.peers.has_remote() {
            return false;
        }
        let sent = (0..SENDS_PER_CALL).take_while(|_| self.transmit_batch(now)).count();
        self.release(now);
        self.note_work(now, sent > 0);
        sent > 0
    }

    /// Whether there is work to do right now.
    #[inline]
    pub fn has_work(&self) -> bool {
        self.peers.has_news() || (self.unsent.is_none() && self.peers.network.may_transmit())
    }

    /// Whether all that was sent has left, and has set no timer.
    #[inline]
    pub fn is_settled(&self) -> bool {
        !self.has_work() && self.peers.neighbors.as_ref().is_none_or(Neighbors::is_settled)
    }

    /// When there is work even if no datagram comes.
    pub fn deadline(&self) -> Option<Instant> {
        let lanes = self.emulator.iter().filter_map(|emulator| emulator.due());
        let peers = self
            .peers
            .network
            .deadline()
            .into_iter()
            .chain(self.peers.neighbors.as_ref().map(Neighbors::deadline));
        lanes.chain(self.unsent.map(|(_, since)| since + RETRY)).chain(peers).min()
    }

    /// Sends its last packets, without waiting for an emulated link.
    pub fn finish(&mut self, now: Instant) {
        while self.transmit(now) {}
        self.peers.network.leave_relay();
        self.transmit(now);
        self.release(now + Duration::from_secs(3600));
        self.socket.flush();
    }

    /// Frees the memory that is only kept for the next transfer.
    pub fn trim(&mut self) {
        let pooled = self.socket.trim() + self.peers.network.pool.blocks();
        self.peers.trim();
        if pooled > 0 {
            crate::io::return_freed();
        }
    }

    fn read_socket(&mut self, now: Instant) -> bool {
        let network = &mut self.peers.network;
        let any = self.socket.receive(&mut |batch, datagrams| match &mut self.emulator {
            _ if datagrams == BELL => self.heard_bell = true,
            None => network.receive(now, batch, datagrams),
            Some(emulator) => emulator.push_down(now, batch, &datagrams),
        });
        let mut has_arrived = false;
        while let Some((route, datagram)) = self.emulator.as_mut().and_then(|emulator| emulator.pop_down(now))
        {
            network.receive(now, Batch { route, stride: datagram.len() }, datagram);
            has_arrived = true;
        }
        self.note_work(now, any || has_arrived);
        any || has_arrived
    }

    #[inline]
    fn note_work(&mut self, began: Instant, has_worked: bool) {
        if let (Some(emulator), true) = (&mut self.emulator, has_worked) {
            emulator.note_work(began);
        }
    }

    #[inline]
    fn look(&mut self, now: Instant) -> bool {
        self.peers.network.tick(now);
        self.peers.neighbors.as_mut().is_some_and(|neighbors| {
            neighbors.tick(now);
            neighbors.look()
        })
    }

    fn transmit_batch(&mut self, now: Instant) -> bool {
        let next = self.unsent.take().map(|(batch, _)| batch).or_else(|| {
            self.buffer.clear();
            self.peers.network.poll_transmit(now, &mut self.buffer)
        });
        let Some(batch) = next else { return false };
        if let Some(emulator) = &mut self.emulator {
            emulator.push_up(now, batch, &self.buffer);
        } else if !self.socket.send(batch, &self.buffer) {
            self.unsent = Some((batch, now));
        }
        self.unsent.is_none()
    }

    /// Sends what has passed the emulated uplink by `time`.
    fn release(&mut self, time: Instant) {
        while let Some((route, datagram)) = self.emulator.as_mut().and_then(|emulator| emulator.pop_up(time))
        {
            self.socket.send(Batch { route, stride: datagram.len() }, &datagram);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        Event, Identity, MAX_FRAME, Member, Memory, Piece, Roster,
        io::{Reach, Socket},
    };

    /// Has one node send another the longest frame and a stream, and checks what arrives.
    fn transfer(memory: Option<Memory>, sockets: [Socket; 2]) {
        let identity = Identity::generate().unwrap();
        let member = |socket| Member::new(&identity, socket).unwrap().sharing(memory.as_ref());
        let roster = Arc::new(Roster::new(sockets.iter().map(member).collect()).unwrap());
        let node = |(me, socket)| {
            let peers = Peers::new(me, roster.clone(), &identity, memory.clone(), None, Instant::now());
            Node::new(peers.unwrap(), socket, None)
        };
        let mut nodes: Vec<_> = sockets.into_iter().enumerate().map(node).collect();
        let data: Vec<_> = (0..4 << 20).map(|index: u32| (index % 251) as u8).collect();
        let (mut sent, mut frames, mut stream) = (0, Vec::new(), Vec::new());
        nodes[0].peers.send_frame(1, MAX_FRAME, |frame| frame.copy_from_slice(&data[..MAX_FRAME]));
        while stream.len() < data.len() || frames.is_empty() {
            while let len @ 1.. = nodes[0].peers.bulk_room(1, 7).min(data.len() - sent) {
                let piece = Piece { id: 7, len, is_last: sent + len == data.len(), content: None };
                nodes[0].peers.send_bulk(1, piece, |into| into.copy_from_slice(&data[sent..sent + len]));
                sent += len;
            }
            for node in &mut nodes {
                node.receive(Instant::now());
                node.peers.report(Instant::now(), |_, event| match event {
                    Event::Frame(frame) => frames.push(frame.to_vec()),
                    Event::Bulk(7, chunks) => stream.extend(chunks.drain(..).flatten()),
                    Event::Ended(ending) => panic!("{ending:?}"),
                    _ => {}
                });
                node.transmit(Instant::now());
            }
        }
        assert!(frames == [&data[..MAX_FRAME]] && stream == data);
    }

    fn sockets() -> [Socket; 2] {
        [(); 2].map(|()| Socket::bind(Reach::Host, Default::default()).unwrap())
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn data_arrives_through_memory() {
        transfer(Some(Memory::for_threads(2).unwrap()), sockets());
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn data_arrives_where_the_kernel_grants_small_buffers() {
        let sockets = sockets();
        for socket in &sockets {
            let socket = socket2::Socket::from(socket.duplicate().unwrap());
            socket
                .set_recv_buffer_size(16 << 10)
                .and_then(|()| socket.set_send_buffer_size(16 << 10))
                .unwrap();
        }
        transfer(None, sockets);
    }
}
