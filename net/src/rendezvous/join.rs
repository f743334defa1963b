//! The side that asks to be admitted.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{sync::oneshot, time::timeout};

use super::{
    DIAL_TIME, Message, Past, Place, Proof, Request, SILENCE,
    line::{self, Line},
    obituary, transport,
};
use crate::printable;
use crate::{
    Error, Identity, Member, Roster, Ticket,
    io::{Socket, on_own_thread},
    relay::{Client, Id},
    tls::{SERVER_NAME, Tls},
};

const MAX_MESSAGE: usize = 64 << 20;

/// A process's place in a job that has formed.
#[derive(Debug)]
pub struct Joined {
    /// Its rank.
    pub rank: usize,
    /// All members.
    pub roster: Arc<Roster>,
    /// Its socket.
    pub socket: Socket,
    /// Its place on the job's relay, if there is one, and the key for the launchers' news there.
    pub relay: Option<(Client, ring::hmac::Key)>,
    /// Where the job comes from. A new one has no elders.
    pub past: Past,
}

impl Joined {
    /// The place of a member that has the roster by other means than the job's relay.
    pub fn new(rank: usize, roster: Arc<Roster>, mut socket: Socket, past: Past) -> Self {
        let relay = past.ticket.as_ref().map(|ticket| {
            socket.tunnel_to(ticket.addresses());
            (Client::new(ticket.pass(), roster.members[rank].relay_id, Instant::now()), obituary::key(ticket))
        });
        Self { rank, roster, socket, relay, past }
    }
}

type Admitted = (usize, Arc<Roster>, Option<Past>);

/// Joins the ticket's job, and waits until every rank has. With `patience`, the job may not be there yet.
///
/// It dials from the rank's own socket, so that the relay sees the address that peers will. Dropping the
/// future frees the place.
pub async fn join(
    ticket: Ticket,
    place: Place,
    (member, identity, socket): (Member, &Identity, Socket),
    patience: Option<Duration>,
) -> Result<Joined, Error> {
    let (tls, (_waiting, dropped)) = (Tls::new(identity)?, oneshot::channel::<()>());
    let joined = on_own_thread("rankwise-join", async move || {
        let (endpoint, packets) = line::endpoint(member.relay_id, None)?;
        let mut line = Line::new(socket, ticket.pass(), member.relay_id, packets)?;
        let request = Request {
            place,
            name: gethostname::gethostname().to_string_lossy().into(),
            member: Member { place: Some(place), ..member },
        };
        let outcome = tokio::select! {
            outcome = attend(&mut line, (&endpoint, &tls), &ticket, request, patience) => outcome,
            _ = dropped => Err(Error::Interrupted("the wait was given up".into())),
        };
        endpoint.close(0u8.into(), &[]);
        line.flush().await;
        let (rank, roster, past) = outcome.inspect_err(|_| line.leave())?;
        if let Some(past) = past {
            line.leave();
            return Ok(Joined::new(rank, roster, line.socket, past));
        }
        let relay = Some((line.client, obituary::key(&ticket)));
        Ok(Joined {
            rank,
            roster,
            socket: line.socket,
            relay,
            past: Past { elders: 0, ticket: Some(ticket) },
        })
    });
    joined?.await.map_err(std::io::Error::other)?
}

async fn attend(
    line: &mut Line,
    (endpoint, tls): (&quinn::Endpoint, &Tls),
    ticket: &Ticket,
    mut request: Request,
    patience: Option<Duration>,
) -> Result<Admitted, Error> {
    if let Some(patience) = patience {
        line.open(patience).await?;
    }
    let mut config = tls.client(ticket.coordinator);
    config.transport_config(transport(SILENCE));
    let connecting =
        endpoint.connect_with(config, Id::COORDINATOR.address(), SERVER_NAME).map_err(interrupted)?;
    line.open(DIAL_TIME).await?;
    let connection = line.during(timeout(DIAL_TIME, connecting)).await;
    let connection =
        connection.map_err(|_| interrupted("the relay answers, but the job is not there; has it ended?"))?;
    let connection = connection.map_err(interrupted)?;
    add_outside_addresses(&mut request.member, &line.client, ticket);
    let admitted = line.during(converse(&connection, ticket, &request)).await;
    let (rank, roster, past) = admitted.map_err(|error| match (error, connection.close_reason()) {
        (Error::Interrupted(_), Some(reason)) => interrupted(reason),
        (error, _) => error,
    })?;
    let is_listed = roster.members.get(rank) == Some(&request.member)
        && past.as_ref().is_none_or(|past| past.elders <= rank);
    is_listed.then_some((rank, roster, past)).ok_or_else(|| interrupted("its roster leaves this process out"))
}

/// Adds the addresses at which those outside the member's NAT might reach it.
fn add_outside_addresses(member: &mut Member, client: &Client, ticket: &Ticket) {
    let own = member.addresses.clone();
    // The relay sees its own host from the inside. Most NATs keep the port, so the ticket has the address.
    let is_ours = |address: &SocketAddr| own.iter().any(|own| own.ip() == address.ip());
    let is_beside_relay = client.route().is_some_and(|route| is_ours(&route));
    let guesses = ticket.addresses().iter().filter(|_| is_beside_relay).zip(own.first().into_iter().cycle());
    let outside =
        guesses.map(|(public, own)| SocketAddr::new(public.ip(), own.port())).chain(client.seen_at());
    member.addresses.extend(outside.filter(|address| !own.contains(address) && !address.ip().is_loopback()));
}

async fn converse(
    connection: &quinn::Connection,
    ticket: &Ticket,
    request: &Request,
) -> Result<Admitted, Error> {
    let [ours, theirs] = Proof::of(connection, &ticket.secret);
    let mut send = connection.open_uni().await.map_err(interrupted)?;
    send.write_all(&ours.sign(request)).await.map_err(interrupted)?;
    send.finish().map_err(interrupted)?;
    loop {
        // Dropping the stream back acknowledges the message.
        let (mut back, mut message) = connection.accept_bi().await.map_err(interrupted)?;
        match theirs.verify(&message.read_to_end(MAX_MESSAGE).await.map_err(interrupted)?) {
            Some(Message::RollCall) => {}
            Some(Message::Admitted { rank, roster, past }) => {
                // A running job goes on without a newcomer whose acknowledgement it lacks.
                if past.is_some() && back.finish().is_ok() {
                    timeout(DIAL_TIME, back.stopped()).await.ok();
                }
                return Ok((rank, roster, past));
            }
            Some(Message::Refused(reason)) => return Err(Error::Refused(printable(&reason, 1000))),
            Some(Message::Late) => return Err(Error::Late),
            None => return Err(Error::Refused("the job's host does not know the secret".into())),
        }
    }
}

fn interrupted(cause: impl ToString) -> Error {
    Error::Interrupted(printable(&cause.to_string(), 1000))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Admission, Coordinator, Hosting, Secret, io::Reach};

    #[tokio::test]
    #[ntest::timeout(60_000)]
    async fn the_key_of_the_room_is_not_enough_for_either_side() {
        let (admission, reach, ports) = (Admission::Launched, Reach::Host, Default::default());
        let hosting = Hosting { ranks: 1, admission, reach, ports, secret: None, relay: None };
        let coordinator = Coordinator::start(hosting).await.unwrap();
        let attempt = async |change: fn(&mut Ticket)| {
            let (mut ticket, pass) = (coordinator.ticket().clone(), coordinator.ticket().pass());
            ticket.room = Some((pass.room, pass.key));
            change(&mut ticket);
            let (identity, socket) = (Identity::generate().unwrap(), Socket::bind(reach, ports).unwrap());
            let joiner = (Member::new(&identity, &socket).unwrap(), &identity, socket);
            join(ticket, Place::Fixed { rank: 0, of: None }, joiner, None)
                .await
                .map_err(|error| error.to_string())
        };
        assert!(
            attempt(|ticket| ticket.secret = Secret::from_text(b"guess"))
                .await
                .unwrap_err()
                .contains("wrong secret")
        );
        assert!(
            attempt(|ticket| ticket.coordinator = Some([0; 32])).await.unwrap_err().contains("certificate")
        );
        assert_eq!(attempt(|_| {}).await.unwrap().rank, 0);
    }
}
