//! One peer's QUIC connection, between its outbox and its inbox.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use quinn_proto::{ConnectionError, ConnectionHandle, Dir, Endpoint, StreamEvent, TransportConfig, VarInt};

use super::{MAX_BATCH, Outbox, config, congestion::Pace, inbox::Inbox};
use crate::{
    Ending, Event,
    io::{Batch, Route},
    path::Path,
};

/// The most that QUIC adds to a packet of stream data.
const PACKET_OVERHEAD: usize = 1 + 4 + 2 + 16 + 1 + 2 + 4;
/// Bulk goes in no smaller pieces than this, or it would fill few packets.
const LEAST_FEED: usize = 8 << 10;
const MOST_STREAMS: u64 = 1 << 20;

pub(crate) struct Connection {
    handle: ConnectionHandle,
    quic: quinn_proto::Connection,
    address: SocketAddr,
    timeout: Option<Duration>,
    inbox: Inbox,
    pace: Pace,
    /// When the pace lets waiting data go.
    resume: Option<Instant>,
    flushed: bool,
}

impl Connection {
    /// Makes the connection that `open` dials or accepts with the given settings.
    pub fn new<E>(
        now: Instant,
        path: &Path,
        timeout: Option<Duration>,
        open: impl FnOnce(Arc<TransportConfig>) -> Result<(ConnectionHandle, quinn_proto::Connection), E>,
    ) -> Result<Self, E> {
        let pace = Pace::new(now, path.round_trip);
        let (handle, quic) = open(config::transport(path, timeout, &pace.feedback))?;
        let (address, inbox) = (path.address, Inbox::default());
        Ok(Self { handle, quic, address, timeout, inbox, pace, resume: None, flushed: false })
    }

    pub fn round_trip(&self) -> Duration {
        self.quic.min_rtt()
    }

    pub fn is_closed(&self) -> bool {
        self.quic.is_closed()
    }

    /// The stream bytes that fill one batch of packets.
    pub fn batch_payload(&self) -> usize {
        let mtu = usize::from(self.quic.current_mtu());
        MAX_BATCH / mtu * (mtu - PACKET_OVERHEAD) - 64
    }

    pub fn receive(&mut self, handle: ConnectionHandle, packet: quinn_proto::ConnectionEvent) {
        if handle == self.handle {
            self.quic.handle_event(packet);
        }
    }

    pub fn deadline(&mut self) -> Option<Instant> {
        self.quic.poll_timeout().into_iter().chain(self.resume).min()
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
        endpoint: &mut Endpoint,
        outbox: &mut Outbox,
        mut handle: impl FnMut(Event<'_>),
    ) {
        while let Some(event) = self.quic.poll_endpoint_events() {
            if let Some(reply) = endpoint.handle_event(self.handle, event) {
                self.quic.handle_event(reply);
            }
        }
        self.pace.update(now);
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
            (ConnectionError::TimedOut, Some(timeout)) => {
                Ending::Lost(format!("it was silent for {timeout:?}"))
            }
            _ => Ending::Lost(reason.to_string()),
        }
    }

    /// Writes the next packets to `buffer`, at most `limit` of them.
    pub fn poll_transmit(
        &mut self,
        now: Instant,
        outbox: &mut Outbox,
        limit: usize,
        buffer: &mut Vec<u8>,
    ) -> Option<Batch> {
        if !self.quic.is_handshaking() && !self.quic.is_closed() {
            self.feed(now, outbox);
        }
        let limit = limit.min(MAX_BATCH / usize::from(self.quic.current_mtu()));
        let transmit = self.quic.poll_transmit(now, limit, buffer)?;
        let route = Route { remote: self.address, local: None };
        Some(Batch { route, stride: transmit.segment_size.unwrap_or(transmit.size) })
    }

    /// Hands quinn what the pace allows, up to one batch.
    fn feed(&mut self, now: Instant, outbox: &mut Outbox) {
        let mut room = self.batch_payload();
        let fed = outbox.feed_frames(&mut self.quic, room.min(self.pace.allowance(now, true)));
        self.pace.spend(fed);
        room -= fed;
        while outbox.has_bulk() && room >= LEAST_FEED {
            let allowed = self.pace.allowance(now, false);
            if allowed < LEAST_FEED {
                break;
            }
            let fed = outbox.feed_bulk(&mut self.quic, room.min(allowed));
            self.pace.spend(fed);
            room -= fed;
        }
        let waits = outbox.has_bulk() || outbox.waiting_frames() > 0;
        self.resume = if waits && room >= LEAST_FEED { self.pace.hold_back(LEAST_FEED) } else { None };
        // Enough to bridge the time that a sleeping writer takes to wake.
        outbox.backlog = ((self.pace.rate() * 0.01) as usize).clamp(128 << 10, 512 << 10);
    }
}
