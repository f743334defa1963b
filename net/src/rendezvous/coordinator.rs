//! The side that admits joiners.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use ring::hmac;
use tokio::{sync::oneshot, task::JoinSet, time::timeout};

use super::{Answer, PROTOCOL, Request, challenge, endpoint, proof_key, transport};
use crate::{
    Error, Identity, Member, Roster, Ticket,
    identity::random_secret,
    io::{Reach, Socket},
    tls::Tls,
};

const MAX_REQUEST: usize = 16 << 10;
/// How long a stranger may hold a connection without proving the secret.
const PATIENCE: Duration = Duration::from_secs(10);

/// Gathers a job's ranks and gives each the roster. It serves until it is dropped.
pub struct Coordinator {
    ticket: Ticket,
    lobby: Arc<Mutex<Lobby>>,
    _server: JoinSet<()>,
}

struct Lobby {
    places: Vec<Option<(Member, oneshot::Sender<Answer>)>>,
    abandoned: Option<String>,
}

impl Coordinator {
    /// Starts to wait for `ranks` ranks, on the current tokio runtime.
    pub fn start(ranks: usize, reach: Reach) -> Result<Self, Error> {
        let (identity, socket) = (Identity::generate()?, Socket::bind(reach)?);
        let ticket = Ticket {
            addresses: socket.addresses()?,
            coordinator: identity.fingerprint(),
            secret: random_secret()?,
        };
        let mut config = Tls::new(&identity)?.server(None);
        config.transport_config(transport());
        let endpoint = endpoint(socket.duplicate()?, Some(config))?;
        let lobby =
            Arc::new(Mutex::new(Lobby { places: (0..ranks).map(|_| None).collect(), abandoned: None }));
        let mut server = JoinSet::new();
        server.spawn(serve(endpoint, proof_key(&ticket.secret), lobby.clone()));
        Ok(Self { ticket, lobby, _server: server })
    }

    /// The ticket that admits a process.
    pub fn ticket(&self) -> &Ticket {
        &self.ticket
    }

    /// Turns away whoever waits or comes later, because the job can no longer be complete.
    pub fn abandon(&self, reason: &str) {
        let mut lobby = self.lobby.lock();
        let reason = lobby.abandoned.get_or_insert_with(|| reason.into()).clone();
        lobby.answer_all(&Err(reason));
    }
}

impl Lobby {
    fn enter(&mut self, rank: usize, member: Member) -> Result<oneshot::Receiver<Answer>, String> {
        let is_taken =
            |place: &Option<(_, oneshot::Sender<_>)>| place.as_ref().is_some_and(|p| !p.1.is_closed());
        let ranks = self.places.len();
        let place =
            self.places.get_mut(rank).ok_or_else(|| format!("it is rank {rank} of a job of {ranks}"))?;
        if let Some(reason) = &self.abandoned {
            return Err(reason.clone());
        } else if is_taken(place) {
            return Err(format!("another process is rank {rank} already"));
        }
        let (sender, receiver) = oneshot::channel();
        *place = Some((member, sender));
        if self.places.iter().all(is_taken) {
            let members = self.places.iter().flatten().map(|(member, _)| member.clone()).collect();
            self.answer_all(&Roster::new(members).map(Arc::new).map_err(|error| error.to_string()));
        }
        Ok(receiver)
    }

    /// Empties the lobby, so that a script may run one program after another under one launcher.
    fn answer_all(&mut self, answer: &Answer) {
        for (_, joiner) in self.places.iter_mut().filter_map(Option::take) {
            joiner.send(answer.clone()).ok();
        }
    }
}

async fn serve(endpoint: quinn::Endpoint, key: hmac::Key, lobby: Arc<Mutex<Lobby>>) {
    let mut joiners = JoinSet::new();
    while let Some(incoming) = endpoint.accept().await {
        while joiners.try_join_next().is_some() {}
        let (key, lobby) = (key.clone(), lobby.clone());
        joiners.spawn(async move {
            if let Err(error) = attend(incoming, &key, &lobby).await {
                tracing::debug!(%error, "a joiner went away");
            }
        });
    }
}

async fn attend(incoming: quinn::Incoming, key: &hmac::Key, lobby: &Mutex<Lobby>) -> std::io::Result<()> {
    let greeting = async {
        let connection = incoming.await?;
        let (reply, mut request) = connection.accept_bi().await?;
        let request = request.read_to_end(MAX_REQUEST).await.map_err(std::io::Error::other)?;
        std::io::Result::Ok((connection, reply, request))
    };
    let (connection, mut reply, request) = timeout(PATIENCE, greeting).await??;
    let place = admit(&connection, &request, key).and_then(|(rank, member)| lobby.lock().enter(rank, member));
    let answer = match place {
        Err(reason) => Err(reason),
        Ok(answer) => tokio::select! {
            answer = answer => answer.map_err(std::io::Error::other)?,
            closed = connection.closed() => return Err(closed.into()),
        },
    };
    reply.write_all(&postcard::to_stdvec(&answer).map_err(std::io::Error::other)?).await?;
    reply.finish()?;
    timeout(PATIENCE, connection.closed()).await?;
    Ok(())
}

fn admit(connection: &quinn::Connection, request: &[u8], key: &hmac::Key) -> Result<(usize, Member), String> {
    let request = match request {
        [PROTOCOL, request @ ..] => postcard::from_bytes(request).ok(),
        [other, ..] => {
            return Err(format!("it speaks protocol version {other}, and the job version {PROTOCOL}"));
        }
        [] => None,
    };
    let Request { proof, rank, mut member } = request.ok_or("its request is malformed")?;
    hmac::verify(key, &challenge(connection), &proof).map_err(|_| "its ticket has the wrong secret")?;
    // Behind a NAT, this is the only address of the joiner that others can use.
    let seen = connection.remote_address();
    let seen = SocketAddr::new(seen.ip().to_canonical(), seen.port());
    if !member.addresses.contains(&seen) {
        member.addresses.push(seen);
    }
    Ok((rank, member))
}
