//! Waits on tokio for a socket that is read elsewhere.

use std::{io, net::UdpSocket};

use tokio::io::Interest;

/// A socket's registration with the current runtime. While it exists, each datagram wakes a thread.
#[derive(Debug)]
pub struct Readiness(
    // tokio's own socket would also wake for room to write, which is after every send.
    #[cfg(unix)] tokio::io::unix::AsyncFd<UdpSocket>,
    #[cfg(not(unix))] tokio::net::UdpSocket,
);

impl Readiness {
    pub(super) fn new(socket: UdpSocket) -> io::Result<Self> {
        #[cfg(unix)]
        #[allow(unsafe_code)]
        // SAFETY: the registration owns the socket, whose descriptor never changes.
        return Ok(Self(unsafe {
            tokio::io::unix::AsyncFd::register_with_interest(socket, Interest::READABLE)
        }?));
        #[cfg(not(unix))]
        return tokio::net::UdpSocket::from_std(socket).map(Self);
    }

    /// Waits for a datagram newer than the last call. The caller must then read all that there are.
    pub async fn readable(&self) -> io::Result<()> {
        #[cfg(unix)]
        self.0.readable().await?.clear_ready();
        #[cfg(not(unix))]
        {
            self.0.readable().await?;
            self.0.try_io(Interest::READABLE, || Err::<(), _>(io::ErrorKind::WouldBlock.into())).ok();
        }
        Ok(())
    }
}
