//! How a launcher tells a job's ranks that one of its processes has ended.

use std::time::Duration;

use ring::hmac;
use tokio::time::sleep;

use super::{Place, line::Line};
use crate::{
    Error, Ports, Ticket,
    identity::random,
    io::{Packets, Socket},
    relay::{self, Id},
    signed,
};

const MARK: &[u8] = b"\x01rwexit";
/// Once any rank has it, that tells the others.
const COPIES: usize = 3;
const PAUSE: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_millis(1500);

/// Tells every rank on the job's relay that the process in this place has ended.
pub async fn announce_exit(ticket: &Ticket, place: Place, ports: Ports) -> Result<(), Error> {
    let ([near, far], mut notice, mut packet) = (Packets::pair(), Vec::new(), Vec::new());
    let mut line = Line::new(Socket::bind(ticket.reach(), ports)?, ticket.pass(), Id(random()?), far)?;
    line.open(PATIENCE).await?;
    signed::sign(&key(ticket), MARK, &place, &mut notice);
    relay::wrap(Id::EVERYONE, &notice, &mut packet);
    for _ in 0..COPIES {
        near.sender.try_send(packet.clone()).ok();
        line.during(sleep(PAUSE)).await;
    }
    line.leave();
    Ok(())
}

/// The relay's operator does not know it.
pub(crate) fn key(ticket: &Ticket) -> hmac::Key {
    ticket.secret.derive(MARK).key()
}

pub(crate) fn read(key: &hmac::Key, datagram: &[u8]) -> Option<Place> {
    signed::verify(|_| key.clone(), MARK, datagram)
}

pub(crate) fn is_one(datagram: &[u8]) -> bool {
    datagram.starts_with(MARK)
}
