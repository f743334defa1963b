//! Has the home router forward a port, by UPnP.

use std::{
    net::{SocketAddr, UdpSocket},
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context, Result};
use igd_next::{
    AddPortError,
    PortMappingProtocol::{TCP, UDP},
    SearchOptions,
};

/// A port that is not given back, as after `kill -9`, closes after this long.
const LEASE: u32 = 600;
const SEARCH_TIME: Duration = Duration::from_secs(4);
const NAME: &str = "rankwise";

/// A forwarded port, which is renewed until this is dropped.
pub struct Forwarding {
    pub outside: SocketAddr,
    keeper: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Forwarding {
    pub fn ask(port: u16) -> Result<Self> {
        Self::open(port).context(
            "the router forwards no port. Allow UPnP on it; or forward a UDP and TCP port yourself and give \
             --address; or meet at a relay with --relay. UPnP failed",
        )
    }

    fn open(port: u16) -> Result<Self> {
        let mut options = SearchOptions::default();
        options.timeout = Some(SEARCH_TIME);
        let router = igd_next::search_gateway(options)?;
        let towards = UdpSocket::bind("0.0.0.0:0")?;
        towards.connect(router.addr)?;
        let (inside, ip) = (SocketAddr::new(towards.local_addr()?.ip(), port), router.get_external_ip()?);
        let (outside_port, lease) = match router.add_port(UDP, port, inside, LEASE, NAME) {
            Ok(()) => (port, LEASE),
            Err(AddPortError::OnlyPermanentLeasesSupported) => {
                (router.add_any_port(UDP, inside, 0, NAME)?, 0)
            }
            Err(_) => (router.add_any_port(UDP, inside, LEASE, NAME)?, LEASE),
        };
        let (alive, dropped) = mpsc::channel();
        let keep = move || {
            loop {
                for protocol in [TCP, UDP] {
                    if let Err(error) = router.add_port(protocol, outside_port, inside, lease, NAME) {
                        eprintln!(
                            "rankwise: the router does not forward {protocol} port {outside_port}: {error}"
                        );
                    }
                }
                if dropped.recv_timeout(Duration::from_secs((LEASE / 3).into()))
                    != Err(RecvTimeoutError::Timeout)
                {
                    break;
                }
            }
            [TCP, UDP].into_iter().for_each(|protocol| drop(router.remove_port(protocol, outside_port)));
        };
        let outside = SocketAddr::new(ip, outside_port);
        eprintln!("rankwise: the router forwards {outside} to this host");
        Ok(Self { outside, keeper: Some((alive, thread::spawn(keep))) })
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        self.keeper.take().map(|(alive, keeper)| (drop(alive), keeper.join()));
    }
}
