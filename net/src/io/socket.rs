//! A rank's one UDP socket.

use std::{
    io::{self, IoSliceMut},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket},
};

use bytes::BytesMut;
use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use socket2::{Domain, Type};

use super::{Batch, Ports, Readiness, Route, TUNNEL, tunnel::Tunnel};
use crate::{
    Error,
    pool::{BLOCK, Pool},
};

/// The buffers asked of the kernel, which may grant less.
const KERNEL_BUFFER: usize = 8 << 20;
const READS_PER_CALL: usize = 8;
const TUNNELLED_PER_CALL: usize = 64;

/// Who can reach a socket.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Reach {
    /// Only this host: it listens on loopback.
    Host,
    /// Other hosts too: it listens on every address, IPv4 and IPv6.
    Network,
}

/// A socket that never blocks, and moves datagrams in batches where the system can.
#[derive(Debug)]
pub struct Socket {
    socket: UdpSocket,
    state: UdpSocketState,
    address: SocketAddr,
    slots: [BytesMut; READS_PER_CALL],
    pub(crate) pool: Pool,
    tunnel: Option<Tunnel>,
}

impl Socket {
    /// Binds the last free port of `ports`, which leaves the first to a coordinator.
    pub fn bind(reach: Reach, ports: Ports) -> Result<Self, Error> {
        Self::bind_first(reach, ports, ports.ascending().rev())
    }

    /// Binds the first of `ports` that is free, in this order.
    pub(crate) fn bind_first(
        reach: Reach,
        ports: Ports,
        order: impl Iterator<Item = u16>,
    ) -> Result<Self, Error> {
        let is_taken = |error: &io::Error| error.kind() == io::ErrorKind::AddrInUse;
        let mut attempts = order.map(|port| {
            let on = |ip: IpAddr| bind((ip, port).into(), Type::DGRAM);
            match reach {
                Reach::Host => on(Ipv4Addr::LOCALHOST.into()),
                Reach::Network => on(Ipv6Addr::UNSPECIFIED.into()).or_else(|error| {
                    if is_taken(&error) { Err(error) } else { on(Ipv4Addr::UNSPECIFIED.into()) }
                }),
            }
        });
        let socket = attempts.find(|attempt| !attempt.as_ref().is_err_and(is_taken));
        Ok(Self::new(socket.ok_or(Error::PortsTaken(ports))??.into())?)
    }

    fn new(socket: UdpSocket) -> io::Result<Self> {
        let (state, address) = (UdpSocketState::new((&socket).into())?, socket.local_addr()?);
        // macOS refuses a size above its limit, where Linux caps it.
        for size in [KERNEL_BUFFER / 8, KERNEL_BUFFER / 2, KERNEL_BUFFER] {
            state.set_recv_buffer_size((&socket).into(), size).ok();
            state.set_send_buffer_size((&socket).into(), size).ok();
        }
        let mut pool = Pool::default();
        Ok(Self { socket, state, address, slots: std::array::from_fn(|_| pool.take()), pool, tunnel: None })
    }

    /// Who can reach it.
    pub fn reach(&self) -> Reach {
        if self.address.ip().is_loopback() { Reach::Host } else { Reach::Network }
    }

    /// Listens for TCP at the same address and port.
    pub(crate) fn listen(&self) -> io::Result<TcpListener> {
        let listener = bind(self.address, Type::STREAM)?;
        listener.listen(1024)?;
        listener.set_nonblocking(true)?;
        Ok(listener.into())
    }

    /// Has what is sent to [`TUNNEL`] go over TCP, to whichever of these addresses answers first.
    pub(crate) fn tunnel_to(&mut self, addresses: &[SocketAddr]) {
        self.tunnel = Some(Tunnel::new(addresses.into()));
    }

    /// Gives what was sent a moment to leave, before the process ends.
    pub(crate) fn flush(&self) {
        self.tunnel.iter().for_each(Tunnel::flush);
    }

    /// Every address at which another process might reach this socket.
    pub(crate) fn addresses(&self) -> io::Result<Vec<SocketAddr>> {
        if !self.address.ip().is_unspecified() {
            return Ok(vec![self.address]);
        }
        let usable = |ip: &IpAddr| match ip {
            IpAddr::V4(_) => true,
            IpAddr::V6(ip) => self.address.is_ipv6() && !ip.is_unicast_link_local(),
        };
        let ips = if_addrs::get_if_addrs()?.into_iter().map(|interface| interface.ip()).filter(usable);
        let (loopback, outward): (Vec<_>, Vec<_>) = ips.partition(IpAddr::is_loopback);
        let ips = if outward.is_empty() { loopback } else { outward };
        Ok(ips.into_iter().map(|ip| SocketAddr::new(ip, self.address.port())).collect())
    }

    pub(crate) fn duplicate(&self) -> io::Result<UdpSocket> {
        self.socket.try_clone()
    }

    /// Registers the socket with the current tokio runtime.
    pub fn readiness(&self) -> io::Result<Readiness> {
        Readiness::new(self.duplicate()?, self.tunnel.as_ref().map(|tunnel| tunnel.inbox.clone()))
    }

    /// Returns false if the kernel has no room. A datagram that it refuses is as good as lost.
    pub(crate) fn send(&self, Batch { route, stride }: Batch, contents: &[u8]) -> bool {
        let destination = match route.remote {
            TUNNEL => {
                self.tunnel
                    .iter()
                    .for_each(|tunnel| contents.chunks(stride).for_each(|packet| tunnel.send(packet)));
                return true;
            }
            SocketAddr::V4(v4) if self.address.is_ipv6() => (v4.ip().to_ipv6_mapped(), v4.port()).into(),
            remote => remote,
        };
        // Datagrams that were sent before the kernel ran out of room go twice, which does no harm.
        contents.chunks(stride * self.state.max_gso_segments()).all(|contents| {
            let segment_size = (stride < contents.len()).then_some(stride);
            let transmit = Transmit { destination, ecn: None, contents, segment_size, src_ip: route.local };
            let sent = self.state.try_send((&self.socket).into(), &transmit);
            let sent =
                sent.inspect_err(|error| tracing::trace!(%error, %destination, stride, "datagrams not sent"));
            !sent.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        })
    }

    /// Hands some waiting datagrams to `each`, and says whether there were any.
    pub(crate) fn receive(&mut self, mut each: impl FnMut(Batch, BytesMut)) -> bool {
        let tunnelled = std::iter::from_fn(|| self.tunnel.as_ref()?.receive()).take(TUNNELLED_PER_CALL);
        let count = tunnelled
            .inspect(|packet| {
                each(Batch { route: Route::to(TUNNEL), stride: packet.len() }, packet[..].into())
            })
            .count();
        self.receive_datagrams(each) || count > 0
    }

    fn receive_datagrams(&mut self, mut each: impl FnMut(Batch, BytesMut)) -> bool {
        let mut metas = [RecvMeta::default(); READS_PER_CALL];
        let mut buffers = self.slots.each_mut().map(|slot| IoSliceMut::new(slot));
        let count = match self.state.recv((&self.socket).into(), &mut buffers, &mut metas) {
            Ok(count) => count,
            // Windows reports an earlier datagram's failure here, and others may wait behind it.
            Err(error) => return error.kind() == io::ErrorKind::ConnectionReset,
        };
        for (slot, meta) in self.slots.iter_mut().zip(&metas[..count]) {
            // A short read is copied, so that data which waits for its receiver pins no whole block.
            let datagrams = if meta.len < BLOCK / 2 {
                BytesMut::from(&slot[..meta.len])
            } else {
                let full = std::mem::replace(slot, self.pool.take());
                self.pool.lend(full, meta.len)
            };
            let remote = SocketAddr::new(meta.addr.ip().to_canonical(), meta.addr.port());
            let route = Route { remote, local: meta.dst_ip };
            each(Batch { route, stride: meta.stride.max(1) }, datagrams);
        }
        count > 0
    }
}

fn bind(address: SocketAddr, kind: Type) -> io::Result<socket2::Socket> {
    let socket = socket2::Socket::new(Domain::for_address(address), kind, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    // Elsewhere it would let another process take the port over.
    socket.set_reuse_address(cfg!(unix) && kind == Type::STREAM)?;
    socket.bind(&address.into())?;
    Ok(socket)
}
