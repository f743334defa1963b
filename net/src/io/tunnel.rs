//! Packets over TCP, for hosts whose UDP is blocked. Each follows its 16-bit length.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr, SocketAddrV4},
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::future::select_ok;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    sync::{Notify, mpsc},
    time::{sleep, timeout},
};

/// The address that stands for the other end of a socket's tunnel.
pub(crate) const TUNNEL: SocketAddr = SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0));
/// The packets that may wait in each direction.
pub(crate) const QUEUE: usize = 1024;
const LONGEST_PACKET: usize = 2048;
/// Hellos and their answers never pause this long.
const SILENCE: Duration = Duration::from_secs(5);
const REDIAL: Duration = Duration::from_millis(300);

/// What has come through a tunnel.
#[derive(Debug)]
pub(super) struct Inbox {
    packets: Mutex<mpsc::Receiver<Vec<u8>>>,
    pub arrived: Notify,
}

/// A connection that is made when it is first sent to, and again whenever it breaks.
#[derive(Debug)]
pub(super) struct Tunnel {
    addresses: Vec<SocketAddr>,
    outgoing: OnceLock<mpsc::Sender<Vec<u8>>>,
    incoming: mpsc::Sender<Vec<u8>>,
    pub inbox: Arc<Inbox>,
}

impl Tunnel {
    pub fn new(addresses: Vec<SocketAddr>) -> Self {
        let (incoming, packets) = mpsc::channel(QUEUE);
        let inbox = Arc::new(Inbox { packets: Mutex::new(packets), arrived: Notify::new() });
        Self { addresses, outgoing: OnceLock::new(), incoming, inbox }
    }

    /// A packet that finds no room is lost.
    pub fn send(&self, packet: &[u8]) {
        self.outgoing.get_or_init(|| self.open()).try_send(packet.into()).ok();
    }

    #[inline]
    pub fn receive(&self) -> Option<Vec<u8>> {
        self.outgoing.get().and_then(|_| self.inbox.packets.lock().try_recv().ok())
    }

    /// Gives what was sent a moment to leave.
    pub fn flush(&self) {
        if let Some(outgoing) = self.outgoing.get() {
            let waits = (0..20).inspect(|_| std::thread::sleep(Duration::from_millis(1)));
            waits.take_while(|_| outgoing.capacity() < QUEUE).for_each(drop);
        }
    }

    fn open(&self) -> mpsc::Sender<Vec<u8>> {
        let (sender, mut outgoing) = mpsc::channel(QUEUE);
        let (addresses, incoming, inbox) =
            (self.addresses.clone(), self.incoming.clone(), self.inbox.clone());
        let deliver = async move |packet| {
            incoming.send(packet).await.ok();
            inbox.arrived.notify_one();
        };
        let keep_open = async move || {
            while !outgoing.is_closed() {
                let attempts = addresses.iter().map(|address| Box::pin(TcpStream::connect(*address)));
                if let Ok(Ok(stream)) =
                    timeout(SILENCE, async { select_ok(attempts).await.map(|first| first.0) }).await
                {
                    carry(stream, &mut outgoing, &deliver).await.ok();
                }
                while outgoing.try_recv().is_ok() {}
                sleep(REDIAL).await;
            }
        };
        super::on_own_thread("rankwise-tunnel", keep_open)
            .inspect_err(|error| tracing::warn!(%error, "no tunnel"))
            .ok();
        sender
    }
}

/// Carries packets both ways, until the stream breaks or falls silent, or `outgoing` ends.
pub(crate) async fn carry(
    mut stream: TcpStream,
    outgoing: &mut mpsc::Receiver<Vec<u8>>,
    deliver: impl AsyncFn(Vec<u8>),
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (reader, mut writer) = stream.split();
    let read = async {
        let mut reader = BufReader::with_capacity(16 << 10, reader);
        loop {
            let len = usize::from(timeout(SILENCE, reader.read_u16()).await??);
            if !(1..=LONGEST_PACKET).contains(&len) {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let mut packet = vec![0; len];
            timeout(SILENCE, reader.read_exact(&mut packet)).await??;
            deliver(packet).await;
        }
    };
    let write = async {
        let (mut packets, mut bytes) = (Vec::new(), Vec::new());
        while outgoing.recv_many(&mut packets, 32).await > 0 {
            for packet in packets.drain(..) {
                bytes.extend((packet.len() as u16).to_be_bytes());
                bytes.extend(packet);
            }
            timeout(SILENCE, writer.write_all(&bytes)).await??;
            bytes.clear();
        }
        Ok(())
    };
    tokio::select! { outcome = read => outcome, outcome = write => outcome }
}
