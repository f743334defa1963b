//! Waits on tokio for a socket that is read elsewhere.

use std::{io, net::UdpSocket, sync::Arc};

use tokio::io::Interest;

use super::tunnel::Inbox;

/// A socket's registration with the current runtime. While it exists, each datagram wakes a thread.
#[derive(Debug)]
pub struct Readiness {
    socket: Registered,
    tunnel: Option<Arc<Inbox>>,
}

#[derive(Debug)]
enum Registered {
    #[cfg(target_os = "linux")]
    ForReading(tokio::io::unix::AsyncFd<UdpSocket>),
    /// It also wakes for room to write, which is after every send.
    Portably(tokio::net::UdpSocket),
}

impl Readiness {
    pub(super) fn new(socket: UdpSocket, tunnel: Option<Arc<Inbox>>) -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        if !super::is_portable() {
            return Ok(Self { socket: Registered::ForReading(register(socket)?), tunnel });
        }
        Ok(Self { socket: Registered::Portably(tokio::net::UdpSocket::from_std(socket)?), tunnel })
    }

    /// Waits for a datagram newer than the last call. The caller must then read all that there are.
    pub async fn readable(&self) -> io::Result<()> {
        let Some(tunnel) = &self.tunnel else { return self.datagram().await };
        tokio::select! { outcome = self.datagram() => outcome, () = tunnel.arrived.notified() => Ok(()) }
    }

    async fn datagram(&self) -> io::Result<()> {
        match &self.socket {
            #[cfg(target_os = "linux")]
            Registered::ForReading(socket) => socket.readable().await?.clear_ready(),
            Registered::Portably(socket) => {
                socket.readable().await?;
                socket.try_io(Interest::READABLE, || Err::<(), _>(io::ErrorKind::WouldBlock.into())).ok();
            }
        }
        Ok(())
    }
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub(super) fn register<T: std::os::fd::AsRawFd + Into<std::os::fd::OwnedFd>>(
    source: T,
) -> io::Result<tokio::io::unix::AsyncFd<T>> {
    // SAFETY: the registration owns the source, which owns its descriptor.
    Ok(unsafe { tokio::io::unix::AsyncFd::register_with_interest(source, Interest::READABLE) }?)
}
