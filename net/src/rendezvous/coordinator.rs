//! The side that admits joiners.

use std::{net::SocketAddr, sync::Arc};

use tokio::{
    sync::{mpsc, oneshot, watch},
    time::{sleep, timeout},
};

use super::{
    Admission, DIAL_TIME, Past, Proof, Request, SILENCE, SILENCE_AT_A_DOOR,
    line::{self, Line},
    lobby::{Event, Guest, Lobby},
    transport,
};
use crate::printable;
use crate::{
    Error, Identity, Member, Ports, Roster, Secret, Ticket,
    identity::random,
    io::{Packets, Reach, Socket, on_own_thread},
    relay::{Id, Limits, Relay, Room},
    tls::Tls,
};

const MAX_REQUEST: usize = 64 << 10;
const NOTICES: usize = 1024;
/// Room on its own relay for those who come and go, as when a script runs one program after another.
const PASSERS_BY: usize = 1 << 16;

/// What a [`Coordinator`] gathers, and where.
#[derive(Debug, Clone)]
pub struct Hosting {
    /// The job's size.
    pub ranks: usize,
    /// Whom it admits.
    pub admission: Admission,
    /// Who can reach it.
    pub reach: Reach,
    /// The ports that it may use.
    pub ports: Ports,
    /// The job's secret, if that was made beforehand.
    pub secret: Option<Secret>,
    /// The addresses and the token of a relay to meet at. Without one, the coordinator is the relay.
    pub relay: Option<(Vec<SocketAddr>, Secret)>,
}

/// Gathers a job's ranks and gives each the roster, on a thread of its own.
///
/// Once it is dropped it admits nobody, but relays for as long as ranks rely on that.
#[derive(Debug)]
pub struct Coordinator {
    ticket: Ticket,
    events: mpsc::UnboundedSender<Event>,
    notices: tokio::sync::Mutex<mpsc::Receiver<String>>,
    /// Set once the lobby has closed. It ends with the thread.
    has_closed: watch::Receiver<bool>,
}

impl Coordinator {
    /// Starts to wait for the ranks.
    pub async fn start(hosting: Hosting) -> Result<Self, Error> {
        let ((events, inbox), (notifier, notices)) = (mpsc::unbounded_channel(), mpsc::channel(NOTICES));
        let ((opened, opening), (closed, has_closed), greeter) =
            (oneshot::channel(), watch::channel(false), events.clone());
        on_own_thread("rankwise-host", async move || {
            let (ticket, endpoint, venue) = match open(&hosting).await {
                Ok(open) => open,
                Err(error) => return drop(opened.send(Err(error))),
            };
            let secret = ticket.secret.clone();
            if opened.send(Ok(ticket)).is_ok() {
                if let (Admission::Within(time), events) = (hosting.admission, greeter.clone()) {
                    tokio::spawn(
                        async move { (sleep(time).await, events.send(Event::Overdue(time)).is_ok()) },
                    );
                }
                tokio::spawn(greet_all(endpoint, secret, greeter));
                let lobby = Lobby::new(hosting.ranks, hosting.admission, notifier.clone());
                venue
                    .serve(async { (lobby.serve(inbox).await, closed.send_replace(true)).0 }, &notifier)
                    .await;
            }
        })?;
        let ticket = opening.await.map_err(std::io::Error::other)??;
        Ok(Self { ticket, events, notices: notices.into(), has_closed })
    }

    /// The ticket that admits a process.
    pub fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    /// Waits for the next line about who has come, has gone or was refused.
    pub async fn notice(&self) -> Option<String> {
        self.notices.lock().await.recv().await
    }

    /// Turns away whoever waits or comes later, because the job can no longer be complete.
    pub fn abandon(&self, reason: &str) {
        self.events.send(Event::Abandon(reason.into())).ok();
    }

    /// Lets [newcomers](Admission::Newcomers) wait again, after [`abandon`](Self::abandon).
    pub fn reopen(&self) {
        self.events.send(Event::Reopen).ok();
    }

    /// The newcomers that wait, and still answer.
    pub async fn newcomers(&self) -> Vec<Member> {
        let (asker, answer) = oneshot::channel();
        self.events.send(Event::Call(asker)).ok();
        answer.await.unwrap_or_default()
    }

    /// Gives the roster to those of them that are in it, and says whether they have it.
    pub async fn admit(&self, roster: Arc<Roster>, past: Past) -> bool {
        let (asker, answer) = oneshot::channel();
        self.events.send(Event::Admit(roster, past, asker)).ok();
        answer.await.unwrap_or(false)
    }

    /// Admits nobody more, and waits until those who waited know.
    pub async fn close(&self) {
        self.events.send(Event::Quit).ok();
        self.has_closed.clone().wait_for(|&has_closed| has_closed).await.ok();
    }

    /// That too, and until no rank relies on its relay.
    pub async fn finish(&self) {
        self.close().await;
        self.has_closed.clone().wait_for(|_| false).await.ok();
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        self.events.send(Event::Quit).ok();
    }
}

/// The relay that a job meets at.
enum Venue {
    Own(Box<Relay>),
    Other(Box<Line>),
}

async fn open(hosting: &Hosting) -> Result<(Ticket, quinn::Endpoint, Venue), Error> {
    let (identity, secret) =
        (Identity::generate()?, hosting.secret.clone().map_or_else(Secret::generate, Ok)?);
    let mut config = Tls::new(&identity)?.server(None);
    let silence = if hosting.admission == Admission::Newcomers { SILENCE_AT_A_DOOR } else { SILENCE };
    config.transport_config(transport(silence)).migration(false);
    let (endpoint, packets) = line::endpoint(Id::COORDINATOR, Some(config))?;
    let (mut ticket, venue) = Venue::open(hosting, secret, packets).await?;
    ticket.coordinator = Some(identity.fingerprint());
    Ok((ticket, endpoint, venue))
}

impl Venue {
    async fn open(hosting: &Hosting, secret: Secret, packets: Packets) -> Result<(Ticket, Self), Error> {
        let &Hosting { ranks, reach, ports, .. } = hosting;
        let Some((addresses, token)) = &hosting.relay else {
            let limits = Limits { jobs: 1, members: 4 * ranks + PASSERS_BY, bytes_per_second: f64::INFINITY };
            let mut relay = Relay::bind(reach, ports, Ticket::token(&secret), limits)?;
            relay.serve_locally(packets);
            return Ok((Ticket::new(relay.addresses()?, secret, reach), Self::Own(relay.into())));
        };
        if addresses.is_empty() {
            return Err(Error::Unreachable { addresses: Vec::new() });
        }
        let (mut ticket, room) = (Ticket::new(addresses.clone(), secret, reach), Room(random()?));
        ticket.room = Some((room, room.key(token)));
        let mut line = Line::new(Socket::bind(reach, ports)?, ticket.pass(), Id::COORDINATOR, packets)?;
        line.open(DIAL_TIME).await?;
        Ok((ticket, Self::Other(line.into())))
    }

    async fn serve(self, lobby: impl Future<Output = ()>, notices: &mpsc::Sender<String>) {
        match self {
            Self::Other(mut line) => line.during(lobby).await,
            Self::Own(mut relay) => {
                let relaying = async {
                    loop {
                        relay.turn().await.map(|refusal| notices.try_send(refusal));
                    }
                };
                tokio::select! { () = lobby => {}, () = relaying => {} }
                while relay.is_relied_on() {
                    relay.turn().await;
                }
            }
        }
    }
}

async fn greet_all(endpoint: quinn::Endpoint, secret: Secret, events: mpsc::UnboundedSender<Event>) {
    while let Some(incoming) = endpoint.accept().await {
        let (secret, events) = (secret.clone(), events.clone());
        tokio::spawn(async move {
            let guest = timeout(DIAL_TIME, greet(incoming, &secret)).await.ok()??;
            let connection = guest.connection.clone();
            events.send(Event::Came(guest.into())).ok()?;
            connection.closed().await;
            events.send(Event::Went).ok()
        });
    }
}

async fn greet(incoming: quinn::Incoming, secret: &Secret) -> Option<Guest> {
    let connection = incoming.await.ok()?;
    let request = connection.accept_uni().await.ok()?.read_to_end(MAX_REQUEST).await.ok()?;
    let [theirs, proof] = Proof::of(&connection, secret);
    let Some(request) = theirs.verify::<Request>(&request) else {
        connection.close(0u8.into(), b"the ticket has the wrong secret");
        return None;
    };
    Some(Guest { request: Request { name: printable(&request.name, 64), ..request }, connection, proof })
}
