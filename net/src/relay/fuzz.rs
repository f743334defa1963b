//! Gives a relay and one of its members whatever might arrive, for the fuzzer.

use std::time::{Duration, Instant};

use super::{
    Client, Id, Limits, Pass, Room,
    hub::{Hub, Source},
    packet::{HELLO, Hello},
};
use crate::{Secret, io::TUNNEL, signed};

/// Each piece's first byte says where it comes from, and whether it is a hello that is signed first.
pub fn packets<'a>(pieces: impl Iterator<Item = &'a [u8]>) {
    let (token, mut now) = (Secret::from_text(b""), Instant::now());
    let mut hub = Hub::new(token.clone(), Limits { jobs: 2, members: 3, bytes_per_second: 1e3 });
    let pass = Pass { addresses: Vec::new(), room: Room::default(), key: Room::default().key(&token) };
    let mut client = Client::new(pass, Id::COORDINATOR, now);
    for (&kind, bytes) in pieces.filter_map(<[u8]>::split_first) {
        let (source, mut packet) = (Source::Stream((kind & 15).into()), Vec::new());
        match postcard::from_bytes::<Hello>(bytes) {
            Ok(hello) if kind & 16 > 0 => {
                signed::sign(&hello.room.key(&token).key(), HELLO, &hello, &mut packet)
            }
            _ => packet.extend(bytes),
        }
        now += Duration::from_secs((kind >> 5).into());
        client.poll_transmit(now, &mut Vec::new());
        client.receive(now, TUNNEL, &packet);
        for packet in hub.copies(source, &packet).unwrap_or(vec![packet]) {
            let Some((_, answer)) = hub.handle(now, source, &packet) else { continue };
            assert!(answer.len() <= packet.len(), "a relay amplifies nothing");
            client.receive(now, TUNNEL, &answer);
        }
        hub.sweep(now);
    }
}
