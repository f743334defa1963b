//! Finds out which job this process belongs to, and makes its ranks.

use std::{sync::Arc, time::Instant};

use rankwise_collectives::Forced;
use rankwise_net::{
    Identity, Member, Memory, Node, Peers, Roster, Ticket,
    io::{Reach, Socket},
    variables,
};

use super::Session;
use crate::{
    Comm, Error, Result, Settings, Transport,
    actor::Actor,
    driver::{Rank, Threads},
    settings::variable,
};

/// One of this process's ranks.
pub(super) struct Seat {
    pub session: Arc<Session>,
    roster: Arc<Roster>,
    forced: Forced,
}

impl Seat {
    pub async fn open_world(&self) -> Result<Comm> {
        self.session.open_world(&self.roster, self.forced).await
    }
}

/// Joins the launcher's job if there is one, and otherwise makes a job of `ranks` ranks.
pub(super) async fn form(settings: &Settings, ranks: usize) -> Result<Vec<Seat>> {
    let identity = Identity::generate()?;
    let launched = match (variable(variables::TICKET, str::parse)?, variable(variables::RANK, str::parse)?) {
        (Some(ticket), Some(rank)) => Some((ticket, rank)),
        (None, None) => None,
        _ => {
            return Err(Error::start(format!(
                "{} and {} must be set together",
                variables::TICKET,
                variables::RANK
            )));
        }
    };
    let is_launched = launched.is_some();
    let Formed { identity, roster, memory, sockets } = match launched {
        Some((ticket, rank)) => join(settings, ticket, rank, identity).await?,
        None => assemble(settings, ranks, identity)?,
    };
    let processors = &roster.members[sockets[0].0].processors;
    let threads = Arc::new(Threads::new(sockets.len(), processors.usable).map_err(Error::start)?);
    let ranks = roster.members.len();
    let seat = |(me, socket): (usize, Socket)| {
        let neighbours = roster.members.iter().filter(|member| member.machine == roster.members[me].machine);
        let load = processors.load(neighbours.map(|member| &member.processors));
        let peers =
            Peers::new(me, roster.clone(), &identity, memory.clone(), settings.peer_timeout, Instant::now())?;
        let (actor, node) =
            (Actor::new(me, ranks, settings.budget), Node::new(peers, me, socket, settings.link));
        let rank = Rank::start(me, actor, node, threads.clone(), (load, processors.is_rationed()));
        Ok(Seat {
            session: Arc::new(Session::new(rank, is_launched)),
            roster: roster.clone(),
            forced: settings.forced,
        })
    };
    sockets.into_iter().map(seat).collect()
}

struct Formed {
    identity: Identity,
    roster: Arc<Roster>,
    memory: Option<Memory>,
    /// Each of the process's ranks, with its socket.
    sockets: Vec<(usize, Socket)>,
}

async fn join(settings: &Settings, ticket: Ticket, rank: usize, identity: Identity) -> Result<Formed> {
    let memory = offer(settings, Memory::for_process);
    let socket = Socket::bind(ticket.reach()).map_err(Error::start)?;
    let member = placed(settings, Member::new(&identity, &socket)?.sharing(memory.as_ref()), rank);
    let (sender, joined) = tokio::sync::oneshot::channel();
    let join = move || {
        let roster = rankwise_net::join(&ticket, rank, member, &identity, &socket)?;
        Ok(Formed { identity, roster, memory, sockets: vec![(rank, socket)] })
    };
    std::thread::Builder::new().spawn(|| drop(sender.send(join()))).map_err(Error::start)?;
    joined.await.map_err(Error::start)?
}

fn assemble(settings: &Settings, ranks: usize, identity: Identity) -> Result<Formed> {
    if ranks == 0 {
        return Err(Error::start("argument `ranks` is 0, but a job needs at least 1"));
    }
    let sockets = (0..ranks).map(|rank| Ok((rank, Socket::bind(Reach::Host).map_err(Error::start)?)));
    let sockets = sockets.collect::<Result<Vec<_>>>()?;
    let memory = offer(settings, || Memory::for_threads(ranks));
    let member = |(rank, socket): &(usize, Socket)| {
        Ok(placed(settings, Member::new(&identity, socket)?.sharing(memory.as_ref()), *rank))
    };
    let roster = Arc::new(Roster::new(sockets.iter().map(member).collect::<Result<_>>()?)?);
    Ok(Formed { identity, roster, memory, sockets })
}

fn offer(settings: &Settings, make: impl FnOnce() -> std::io::Result<Memory>) -> Option<Memory> {
    settings.shares_memory().then(make)?.inspect_err(|error| tracing::info!(%error, "no shared memory")).ok()
}

/// The member, on the host that the settings pretend.
fn placed(settings: &Settings, mut member: Member, rank: usize) -> Member {
    if let Transport::Hosts(ranks) = settings.transport {
        member.host ^= (rank / ranks) as u64;
    }
    member
}
