//! A coordinator and its joiners, on loopback.

use std::{
    io::{Read, Write},
    net::{TcpStream, UdpSocket},
    time::Duration,
};

use futures::future::try_join;
use rankwise_net::{
    Admission, Coordinator, Error, Hosting, Identity, Joined, Member, Place, Ticket,
    io::{Reach, Socket},
};

async fn coordinator() -> Coordinator {
    let (admission, reach, ports) = (Admission::Launched, Reach::Host, Default::default());
    Coordinator::start(Hosting { ranks: 2, admission, reach, ports, secret: None, relay: None })
        .await
        .unwrap()
}

async fn join(ticket: &Ticket, rank: usize) -> Result<Joined, Error> {
    let (identity, socket) = (Identity::generate()?, Socket::bind(Reach::Host, Default::default())?);
    let joiner = (Member::new(&identity, &socket)?, &identity, socket);
    rankwise_net::join(ticket.clone(), Place::Fixed { rank, of: None }, joiner, None).await
}

/// Stands between a joiner and the coordinator, and has `alter` change what the joiner sends.
fn behind_proxy(ticket: &Ticket, alter: fn(&mut [u8])) -> Ticket {
    let (proxy, target) = (UdpSocket::bind("127.0.0.1:0").unwrap(), ticket.addresses()[0]);
    let mut bytes = postcard::to_vec(ticket).unwrap();
    let [old, new] = [target, proxy.local_addr().unwrap()].map(|address| postcard::to_vec(&address).unwrap());
    bytes.splice(1..1 + old.len(), new);
    proxy.set_read_timeout(Some(Duration::from_secs(2))).unwrap();
    std::thread::spawn(move || {
        let (mut buffer, mut joiner) = ([0; 2048], target);
        while let Ok((len, from)) = proxy.recv_from(&mut buffer) {
            if from != target {
                joiner = from;
                alter(&mut buffer[..len]);
            }
            proxy.send_to(&buffer[..len], if from == target { joiner } else { target }).unwrap();
        }
    });
    postcard::from_bytes(&bytes).unwrap()
}

#[tokio::test]
#[ntest::timeout(60_000)]
async fn another_protocol_version_is_named_on_both_sides() {
    let coordinator = coordinator().await;
    let error = join(&behind_proxy(coordinator.ticket(), |packet| packet[3] = 99), 0).await.unwrap_err();
    for said in [error.to_string(), coordinator.notice().await.unwrap()] {
        assert!(said.contains("speaks protocol version 99, and the job version"), "{said}");
    }
}

#[tokio::test]
#[ntest::timeout(60_000)]
async fn garbage_and_connections_that_say_nothing_do_not_disturb_a_job() {
    let (coordinator, mut random) = (coordinator().await, fastrand::Rng::with_seed(1));
    let (ticket, stranger) = (coordinator.ticket(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let mut streams: Vec<_> = (0..300).map(|_| TcpStream::connect(ticket.addresses()[0]).unwrap()).collect();
    for index in 0..5000 {
        let mut garbage: Vec<_> = (0..random.usize(1..1400)).map(|_| random.u8(..)).collect();
        garbage[0] %= 8;
        stranger.send_to(&garbage, ticket.addresses()[0]).unwrap();
        streams[200 + index % 50].write_all(&garbage).ok();
    }
    let (first, second) = try_join(join(ticket, 0), join(ticket, 1)).await.unwrap();
    assert_eq!((first.rank, second.rank, &first.roster.members), (0, 1, &second.roster.members));
    // The oldest made room at once, and the rest are not kept for long.
    for (stream, seconds) in [(0, 1), (299, 10)] {
        streams[stream].set_read_timeout(Some(Duration::from_secs(seconds))).unwrap();
        assert_eq!(streams[stream].read(&mut [0]).unwrap(), 0);
    }
}
