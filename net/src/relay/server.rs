//! A relay on its sockets.

use std::{
    collections::BTreeMap,
    future::pending,
    io,
    net::SocketAddr,
    time::{Duration, Instant},
};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::mpsc,
    time::{interval, sleep},
};

use super::{
    Id, Limits, Room,
    hub::{Hub, Source},
    packet::Hello,
};
use crate::{
    Error, Ports, Secret,
    io::{Batch, Packets, Reach, Readiness, Socket, tunnel},
};

const SWEEP_EVERY: Duration = Duration::from_secs(1);
/// Connections that have said no hello: how many there may be, and for how long.
const MOST_STRANGERS: usize = 128;
const PATIENCE: Duration = Duration::from_secs(5);

/// A packet, and the number of the connection that it came on.
type Arrival = (u64, Vec<u8>);

/// A relay, which listens on one port for UDP and for TCP.
pub struct Relay {
    hub: Hub,
    socket: Socket,
    readiness: Readiness,
    listener: io::Result<TcpListener>,
    /// Each connection's queue, and when it was accepted.
    streams: BTreeMap<u64, (mpsc::Sender<Vec<u8>>, Instant)>,
    accepted: u64,
    arrivals: (mpsc::Sender<Arrival>, mpsc::Receiver<Arrival>),
    local: Option<Packets>,
    sweeps: tokio::time::Interval,
    may_have_more: bool,
}

impl Relay {
    /// Listens on the first free port of `ports`, on the current tokio runtime.
    pub fn bind(reach: Reach, ports: Ports, token: Secret, limits: Limits) -> Result<Self, Error> {
        let socket = Socket::bind_first(reach, ports, ports.ascending())?;
        Ok(Self {
            hub: Hub::new(token, limits),
            readiness: socket.readiness()?,
            listener: socket.listen().and_then(TcpListener::from_std),
            socket,
            streams: BTreeMap::new(),
            accepted: 0,
            arrivals: mpsc::channel(tunnel::QUEUE),
            local: None,
            sweeps: interval(SWEEP_EVERY),
            may_have_more: false,
        })
    }

    /// Where it listens.
    pub fn addresses(&self) -> Result<Vec<SocketAddr>, Error> {
        Ok(self.socket.addresses()?)
    }

    /// Why it takes no TCP, if it does not.
    pub fn tcp_error(&self) -> Option<&io::Error> {
        self.listener.as_ref().err()
    }

    /// Serves for a moment. Says who was refused and why, at most once a second.
    pub async fn turn(&mut self) -> Option<String> {
        tokio::select! {
            _ = self.readiness.readable() => self.read_socket(),
            () = tokio::task::yield_now(), if self.may_have_more => self.read_socket(),
            Some((stream, packet)) = self.arrivals.1.recv() => self.handle(Source::Stream(stream), &packet),
            Some(packet) = async { self.local.as_mut()?.receiver.recv().await } => self.handle(Source::Local, &packet),
            stream = accept(&self.listener) => self.attend(stream),
            _ = self.sweeps.tick() => return self.sweep(),
        }
        None
    }

    /// Puts the coordinator, which is at the other end of `packets`, in the room of the relay's own job.
    pub(crate) fn serve_locally(&mut self, packets: Packets) {
        let hello = Hello { room: Room::default(), id: Id::COORDINATOR, serial: 1, is_leaving: false };
        self.hub.admit(Instant::now(), Source::Local, &hello).expect("the relay is empty");
        self.local = Some(packets);
    }

    /// Whether any rank that is still there has sent to another through it.
    pub(crate) fn is_relied_on(&self) -> bool {
        self.hub.is_relied_on(Instant::now())
    }

    /// Reads once, so that a flood on the socket leaves all else its turns.
    fn read_socket(&mut self) {
        let mut batches = Vec::new();
        self.may_have_more = self.socket.receive(|batch, datagrams| batches.push((batch, datagrams)));
        for (Batch { route, stride }, datagrams) in batches {
            datagrams.chunks(stride).for_each(|packet| self.handle(Source::Udp(route), packet));
        }
    }

    /// What has no room on its way is lost, as on any router.
    fn handle(&mut self, source: Source, packet: &[u8]) {
        if let Some(copies) = self.hub.copies(source, packet) {
            return copies.iter().for_each(|copy| self.handle(source, copy));
        }
        let Some((destination, packet)) = self.hub.handle(Instant::now(), source, packet) else { return };
        let queue = match destination {
            Source::Udp(route) => {
                self.socket.send(Batch { route, stride: packet.len() }, &packet);
                return;
            }
            Source::Stream(stream) => self.streams.get(&stream).map(|(queue, _)| queue),
            Source::Local => self.local.as_ref().map(|local| &local.sender),
        };
        queue.map(|queue| queue.try_send(packet));
    }

    fn attend(&mut self, stream: TcpStream) {
        let strangers = self.streams.keys().rev().filter(|&&stream| !self.hub.knows(Source::Stream(stream)));
        if let Some(oldest) = strangers.copied().nth(MOST_STRANGERS - 1) {
            self.streams.remove(&oldest);
        }
        self.accepted += 1;
        let (number, arrivals) = (self.accepted, self.arrivals.0.clone());
        let (queue, mut outgoing) = mpsc::channel(tunnel::QUEUE);
        self.streams.insert(number, (queue, Instant::now()));
        let deliver = async move |packet| _ = arrivals.send((number, packet)).await;
        tokio::spawn(async move { tunnel::carry(stream, &mut outgoing, deliver).await });
    }

    fn sweep(&mut self) -> Option<String> {
        let now = Instant::now();
        self.hub.sweep(now);
        self.streams.retain(|&stream, (queue, accepted_at)| {
            let source = Source::Stream(stream);
            if queue.is_closed() {
                self.hub.disconnect(source);
            }
            !queue.is_closed() && (self.hub.knows(source) || now < *accepted_at + PATIENCE)
        });
        self.hub.refused.take().map(|(source, refusal)| match source {
            Source::Udp(route) => format!("refused {}: {refusal}", route.remote.ip()),
            _ => format!("refused a TCP connection: {refusal}"),
        })
    }
}

async fn accept(listener: &io::Result<TcpListener>) -> TcpStream {
    let Ok(listener) = listener else { return pending().await };
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            // Such as having no descriptor to spare.
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
}
