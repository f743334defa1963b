//! The `quinn` crate's way into a room on a relay.

use std::{
    io::{self, IoSliceMut},
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use quinn::{
    AsyncUdpSocket, UdpPoller,
    udp::{RecvMeta, Transmit},
};
use tokio::time::sleep_until;

use crate::{
    Error,
    io::{Batch, Packets, Readiness, Route, Socket},
    relay::{self, Client, Id, Pass},
};

/// A refusal may come from another job that one of the addresses leads to, so a welcome gets this long.
const SECOND_OPINION: Duration = Duration::from_millis(500);
/// Handshake packets that are kept until the relay has answered.
const EARLY_PACKETS: usize = 2;

/// A QUIC endpoint for member `id`, and where its relay packets come out and go in.
pub(super) fn endpoint(
    id: Id,
    server: Option<quinn::ServerConfig>,
) -> io::Result<(quinn::Endpoint, Packets)> {
    let [near, far] = Packets::pair();
    let (socket, runtime) = (Arc::new(Queues(id, Mutex::new(near))), Arc::new(quinn::TokioRuntime));
    Ok((quinn::Endpoint::new_with_abstract_socket(Default::default(), server, socket, runtime)?, far))
}

#[derive(Debug)]
struct Queues(Id, Mutex<Packets>);

impl AsyncUdpSocket for Queues {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(AlwaysWritable)
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        let mut packet = Vec::new();
        relay::wrap(
            Id::at(transmit.destination).ok_or(io::ErrorKind::InvalidInput)?,
            transmit.contents,
            &mut packet,
        );
        self.1.lock().sender.try_send(packet).ok();
        Ok(())
    }

    fn poll_recv(
        &self,
        cx: &mut Context,
        buffers: &mut [IoSliceMut<'_>],
        metas: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        while let Some(packet) = ready!(self.1.lock().receiver.poll_recv(cx)) {
            if let Some((from, payload)) =
                relay::unwrap(&packet).filter(|(_, payload)| payload.len() <= buffers[0].len())
            {
                let len = payload.len();
                buffers[0][..len].copy_from_slice(payload);
                metas[0] = RecvMeta { addr: from.address(), len, stride: len, ..RecvMeta::default() };
                return Poll::Ready(Ok(1));
            }
        }
        Poll::Pending
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.0.address())
    }
}

#[derive(Debug)]
struct AlwaysWritable;

impl UdpPoller for AlwaysWritable {
    fn poll_writable(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Carries an [`endpoint`]'s packets to and from a relay in another process.
pub(super) struct Line {
    pub socket: Socket,
    pub client: Client,
    readiness: Readiness,
    packets: Packets,
    early: Vec<Vec<u8>>,
}

impl Line {
    pub fn new(mut socket: Socket, pass: Pass, id: Id, packets: Packets) -> io::Result<Self> {
        socket.tunnel_to(&pass.addresses);
        let (client, readiness) = (Client::new(pass, id, Instant::now()), socket.readiness()?);
        Ok(Self { socket, client, readiness, packets, early: Vec::new() })
    }

    /// Serves until the relay has welcomed this member.
    pub async fn open(&mut self, patience: Duration) -> Result<(), Error> {
        let mut deadline = Instant::now() + patience;
        while self.client.route().is_none() {
            match self.client.refusal() {
                Some(refusal) if Instant::now() >= deadline => {
                    return Err(Error::Refused(refusal.to_string()));
                }
                Some(_) => deadline = deadline.min(Instant::now() + SECOND_OPINION),
                None if Instant::now() >= deadline => {
                    return Err(Error::Unreachable { addresses: self.client.addresses().into() });
                }
                None => {}
            }
            self.turn().await;
        }
        self.early.clear();
        Ok(())
    }

    /// Serves until `work` ends.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! { biased; outcome = &mut work => return outcome, () = self.turn() => {} }
        }
    }

    /// Sends what the endpoint has to say now.
    pub async fn flush(&mut self) {
        tokio::task::yield_now().await;
        while let Ok(packet) = self.packets.receiver.try_recv() {
            self.send(packet);
        }
    }

    /// Frees this member's place on the relay.
    pub fn leave(&mut self) {
        self.client.leave();
        self.send_hellos();
        self.socket.flush();
    }

    fn send_hellos(&mut self) {
        let mut hello = Vec::new();
        while let Some(batch) = self.client.poll_transmit(Instant::now(), &mut hello) {
            self.socket.send(batch, &std::mem::take(&mut hello));
            self.early.iter().for_each(|packet| self.send_on(batch.route, packet));
        }
    }

    async fn turn(&mut self) {
        self.send_hellos();
        let any = self.socket.receive(|Batch { route, stride }, datagrams| {
            for packet in datagrams.chunks(stride) {
                let is_relay = self.client.is_relay(route.remote);
                if is_relay && self.client.receive(Instant::now(), route.remote, packet).is_some() {
                    self.packets.sender.try_send(packet.into()).ok();
                }
            }
        });
        tokio::select! {
            biased;
            Some(packet) = self.packets.receiver.recv() => self.send(packet),
            () = tokio::task::yield_now(), if any => {}
            _ = self.readiness.readable() => {}
            () = sleep_until(self.client.deadline().into()) => {}
        }
    }

    /// Before the relay's answer a packet follows every hello, which saves a round trip.
    fn send(&mut self, packet: Vec<u8>) {
        if let Some(remote) = self.client.route() {
            self.send_on(Route::to(remote), &packet);
        } else if self.early.len() < EARLY_PACKETS {
            self.client.addresses().iter().for_each(|&remote| self.send_on(Route::to(remote), &packet));
            self.early.push(packet);
        }
    }

    fn send_on(&self, route: Route, packet: &[u8]) {
        self.socket.send(Batch { route, stride: packet.len() }, packet);
    }
}
