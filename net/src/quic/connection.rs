//! One peer's QUIC connection, between its outbox and its inbox.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use quinn_proto::{ConnectionError, ConnectionHandle, Dir, Endpoint, StreamEvent, TransportConfig, VarInt};

use super::{Assumption, Estimate, Outbox, PathState, Uplink, config, congestion::Pace, inbox::Inbox};
use crate::{
    Ending, Event,
    io::{Batch, LONGEST_BATCH, Route},
    path::{Path, repair, train},
};

/// The most that QUIC adds to a packet of stream data.
const PACKET_OVERHEAD: usize = 1 + 4 + 2 + 16 + 1 + 2 + 4;
/// A turn of bulk, and so a train, takes about this many seconds of the path.
const TURN: f64 = 400e-6;
/// A path at least this long is taken to leave through the rank's uplink.
const FAR: Duration = Duration::from_millis(1);
/// A longer packet is a resend, not an acknowledgement.
const LONGEST_ACK: usize = 200;
const MOST_STREAMS: u64 = 1 << 20;

pub(crate) struct Connection {
    handle: ConnectionHandle,
    quic: quinn_proto::Connection,
    path: Path,
    /// The longest packet, which the first path has set.
    packet_size: u16,
    timeout: Option<Duration>,
    inbox: Inbox,
    pace: Pace,
    encoder: repair::Encoder,
    /// Whether the next packets hold data, and not only acknowledgements.
    was_fed: bool,
    /// When the pace lets waiting data go.
    resume: Option<Instant>,
    /// What it has added to the uplink's load.
    load: f64,
    flushed: bool,
    /// At the last check: the frames sent that call for an answer, the answers, and whether one was owed.
    checked: (u64, u64, bool),
}

impl Connection {
    /// Makes the connection that `open` dials or accepts with the given settings.
    pub fn new<E>(
        now: Instant,
        path: &Path,
        timeout: Option<Duration>,
        open: impl FnOnce(Arc<TransportConfig>) -> Result<(ConnectionHandle, quinn_proto::Connection), E>,
    ) -> Result<Self, E> {
        let pace = Pace::new(now, path.round_trip, path.mtu);
        let (handle, quic) = open(config::transport(path, timeout, &pace.feedback))?;
        let (path, inbox) = (*path, Inbox::default());
        Ok(Self {
            handle,
            quic,
            packet_size: path.packet_size(),
            path,
            timeout,
            inbox,
            pace,
            encoder: repair::Encoder::default(),
            was_fed: false,
            resume: None,
            load: 0.0,
            flushed: false,
            checked: (0, 0, false),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Takes another path from now on, of which nothing is known yet.
    pub fn migrate(&mut self, now: Instant, path: &Path) {
        self.path = *path;
        self.quic.path_changed(now);
        self.pace.restart(now, path.round_trip, path.mtu);
    }

    /// Whether nothing has been acknowledged since the check before the last, though something was sent.
    pub fn check_silence(&mut self) -> bool {
        let (stats, (sent_before, acks_before, was_owed)) = (self.quic.stats(), self.checked);
        let (sent, acks) = (stats.frame_tx.stream + stats.frame_tx.ping, stats.frame_rx.acks);
        let is_silent = acks == acks_before;
        self.checked = (sent, acks, is_silent && (was_owed || sent != sent_before));
        is_silent && was_owed && !self.is_closed()
    }

    pub fn round_trip(&self) -> Duration {
        self.quic.min_rtt()
    }

    pub fn state(&self) -> PathState {
        self.pace.state()
    }

    /// What a far path shows of the uplink. One that is not in use shows no bandwidth.
    pub fn estimate(&self, now: Instant) -> Option<Estimate> {
        let bandwidth = if self.pace.is_in_use(now) { self.pace.capacity() } else { 0.0 };
        let latency = self.pace.base().as_secs_f64() / 2.0;
        (self.takes_turns() && self.is_open()).then_some(Estimate { bandwidth, latency })
    }

    pub fn assume(&mut self, assumption: Assumption) {
        self.pace.assume(assumption);
        if self.pace.loss.to_repair().is_some() {
            repair::warm_up();
        }
    }

    /// Notes packets from the peer, and those that parity has mended. The way there is likely to lose
    /// as many, which the peer's mending hides from this side.
    pub fn note_protected(&mut self, arrived: usize, mended: usize) {
        self.pace.loss.record(arrived as f64, mended as f64);
    }

    pub fn is_closed(&self) -> bool {
        self.quic.is_closed()
    }

    /// The stream bytes that fill one batch of packets.
    pub fn batch_payload(&self) -> usize {
        let mtu = usize::from(self.quic.current_mtu());
        let packets = if mtu > self.path.mtu.into() { 1 } else { LONGEST_BATCH / usize::from(self.path.mtu) };
        packets * (mtu - PACKET_OVERHEAD) - 128
    }

    pub fn frame_payload(&self) -> usize {
        if self.takes_turns() { self.turn() } else { usize::MAX }
    }

    pub fn receive(&mut self, handle: ConnectionHandle, packet: quinn_proto::ConnectionEvent) {
        if handle == self.handle {
            self.quic.handle_event(packet);
        }
    }

    pub fn deadline(&mut self) -> Option<Instant> {
        self.quic.poll_timeout().into_iter().chain(self.resume).chain(self.parity_due()).min()
    }

    pub fn tick(&mut self, now: Instant) {
        self.resume = None;
        self.quic.handle_timeout(now);
    }

    pub fn close(&mut self, now: Instant) {
        self.quic.close(now, 0u8.into(), Default::default());
    }

    /// Reports what the packets and timers since the last call have brought.
    pub fn report(
        &mut self,
        now: Instant,
        (endpoint, uplink): (&mut Endpoint, &mut Uplink),
        outbox: &mut Outbox,
        mut handle: impl FnMut(Event<'_>),
    ) {
        while let Some(event) = self.quic.poll_endpoint_events() {
            if let Some(reply) = endpoint.handle_event(self.handle, event) {
                self.quic.handle_event(reply);
            }
        }
        let signal = self.pace.update();
        if self.round_trip() >= FAR {
            uplink.update(now, signal);
        }
        self.book_load(now, uplink);
        while let Some(event) = self.quic.poll() {
            if let Err(cause) = self.on_event(event, outbox, &mut handle) {
                self.quic.close(now, 1u8.into(), cause.clone().into());
                return handle(Event::Ended(Ending::Lost(cause)));
            }
        }
        outbox.writable.drain(..).for_each(|id| handle(Event::Writable(id)));
        if !self.flushed && outbox.is_finished() && self.quic.streams().send_streams() == 0 {
            self.flushed = true;
            handle(Event::Flushed);
        }
    }

    fn on_event(
        &mut self,
        event: quinn_proto::Event,
        outbox: &mut Outbox,
        handle: &mut impl FnMut(Event<'_>),
    ) -> Result<(), String> {
        match event {
            quinn_proto::Event::Connected => handle(Event::Connected),
            quinn_proto::Event::ConnectionLost { reason } => handle(Event::Ended(self.explain(&reason))),
            quinn_proto::Event::Stream(StreamEvent::Readable { id }) => {
                self.inbox.read(&mut self.quic, id, handle)?
            }
            quinn_proto::Event::Stream(StreamEvent::Available { .. }) => outbox.on_streams_available(),
            quinn_proto::Event::Stream(StreamEvent::Opened { .. }) => {
                while let Some(id) = self.quic.streams().accept(Dir::Uni) {
                    self.inbox.read(&mut self.quic, id, handle)?;
                }
                // Streams that wait for their writers must never use up the limit.
                let wanted = (2 * self.quic.streams().remote_open_streams(Dir::Uni)).min(MOST_STREAMS);
                if wanted > self.quic.max_concurrent_streams(Dir::Uni) {
                    self.quic.set_max_concurrent_streams(Dir::Uni, VarInt::from_u32(2 * wanted as u32));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn explain(&self, reason: &ConnectionError) -> Ending {
        match (reason, self.timeout) {
            (ConnectionError::ApplicationClosed(close), _) if close.error_code == 0u8.into() => {
                Ending::Closed
            }
            (ConnectionError::TimedOut, Some(timeout)) => Ending::silent(timeout),
            _ => Ending::Lost(reason.to_string()),
        }
    }

    /// Whether its bulk goes only when the uplink gives it a turn.
    pub fn takes_turns(&self) -> bool {
        self.round_trip() >= FAR && !self.pace.is_starting()
    }

    /// Whether it has data that its own pace would let go.
    pub fn wants_turn(&mut self, now: Instant, outbox: &Outbox) -> bool {
        self.is_open() && outbox.has_data() && self.pace.allowance(now, false) >= self.least_feed()
    }

    /// Hands quinn what the pace allows, frames first. Without a turn, that is one datagram of frames.
    pub fn feed(&mut self, now: Instant, outbox: &mut Outbox, uplink: &mut Uplink, has_turn: bool) {
        if !self.is_open() {
            return;
        }
        let (turn, least) = (self.turn(), self.least_feed());
        let is_urgent = outbox.frame_bytes() <= least || !self.takes_turns();
        let for_frames =
            if has_turn || is_urgent { turn.min(self.pace.allowance(now, is_urgent)) } else { 0 };
        let mut fed = outbox.feed_frames(&mut self.quic, for_frames);
        let room = turn.min(self.pace.allowance(now, false) / least * least);
        while has_turn && outbox.has_bulk() && fed + least.min(room) / 2 < room {
            fed += outbox.feed_bulk(&mut self.quic, room - fed);
        }
        self.was_fed |= fed > 0;
        self.spend(now, fed, uplink);
        let waits = outbox.has_data() && self.pace.allowance(now, false) < least;
        self.resume = if waits { self.pace.ready_at(least) } else { None };
        // Enough to bridge the time that a sleeping writer takes to wake.
        outbox.backlog = ((self.pace.capacity() * 0.01) as usize).clamp(64 << 10, 512 << 10);
    }

    /// Writes the next packets to `buffer`.
    pub fn poll_transmit(
        &mut self,
        now: Instant,
        outbox: &Outbox,
        uplink: &mut Uplink,
        buffer: &mut Vec<u8>,
    ) -> Option<Batch> {
        let route = Route::to(self.path.address);
        let stride =
            self.poll_parity(uplink, buffer).or_else(|| self.poll_packets(now, buffer)).or_else(|| {
                // The end of a burst gets its parity at once, since nothing later would show a loss.
                if outbox.is_idle() || self.parity_due().is_some_and(|due| due <= now) {
                    self.encoder.close_group(self.pace.loss.to_repair().unwrap_or(0.0));
                }
                self.poll_parity(uplink, buffer)
            })?;
        Some(Batch { route, stride })
    }

    fn poll_packets(&mut self, now: Instant, buffer: &mut Vec<u8>) -> Option<usize> {
        let (packet, datagram) = (usize::from(self.quic.current_mtu()), usize::from(self.path.mtu));
        let mut limit = if packet > datagram { 1 } else { LONGEST_BATCH / datagram };
        if self.pace.is_resending() && self.is_open() {
            let allowance = self.pace.resend_allowance(now).inspect_err(|&at| self.resume = Some(at)).ok()?;
            limit = limit.min(allowance.div_ceil(datagram)).max(1);
        }
        let was_fed = self.was_fed;
        let transmit = self.quic.poll_transmit(now, limit, buffer);
        self.was_fed &= transmit.is_some();
        self.pace.note_sent(transmit.as_ref().map(|transmit| transmit.size));
        let stride = transmit.map(|transmit| transmit.segment_size.unwrap_or(transmit.size))?;
        if stride > datagram {
            train::couple(buffer, datagram);
            return Some(datagram);
        }
        let has_room = usize::from(self.packet_size) + usize::from(repair::OVERHEAD) <= datagram;
        let loss = self
            .pace
            .loss
            .to_repair()
            .filter(|_| has_room && self.is_open() && (was_fed || stride > LONGEST_ACK));
        Some(loss.map_or(stride, |loss| self.encoder.protect(now, buffer, stride, loss)))
    }

    fn poll_parity(&mut self, uplink: &mut Uplink, buffer: &mut Vec<u8>) -> Option<usize> {
        let stride = self.encoder.poll_transmit(buffer)?;
        uplink.spend(buffer.len());
        Some(stride)
    }

    /// Parity that comes later than this saves too little of the round trip that a resend takes.
    fn parity_due(&self) -> Option<Instant> {
        self.encoder.ripe_since().map(|opened_at| opened_at + self.pace.base() / 3)
    }

    fn spend(&mut self, now: Instant, bytes: usize, uplink: &mut Uplink) {
        self.pace.spend(now, bytes);
        if self.takes_turns() {
            uplink.spend(bytes);
        }
        self.book_load(now, uplink);
    }

    fn is_open(&self) -> bool {
        !self.quic.is_handshaking() && !self.quic.is_closed()
    }

    /// The stream bytes that fill one datagram.
    fn least_feed(&self) -> usize {
        usize::from(self.quic.current_mtu().min(self.path.mtu)) - PACKET_OVERHEAD
    }

    fn turn(&self) -> usize {
        let packets = (self.pace.capacity() * TURN) as usize / self.least_feed();
        self.batch_payload().min(packets.max(1) * self.least_feed())
    }

    fn book_load(&mut self, now: Instant, uplink: &mut Uplink) {
        let load = if self.takes_turns() && self.is_open() { self.pace.load(now) } else { 0.0 };
        uplink.shift_load(load - std::mem::replace(&mut self.load, load));
    }
}
