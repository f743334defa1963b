//! Finds out which job this process belongs to, and makes its ranks.

use std::{sync::Arc, time::Instant};

use rankwise_collectives::Forced;
use rankwise_net::{
    Identity, Member, Node, Peers, Roster, Ticket,
    io::{Reach, Socket},
    variables,
};

use super::Session;
use crate::{
    Comm, Error, Result, Settings,
    actor::Actor,
    driver::{Rank, Threads, cores},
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
    let (identity, roster, sockets) = match launched {
        Some((ticket, rank)) => join(ticket, rank, identity).await?,
        None => assemble(ranks, identity)?,
    };
    let threads = Arc::new(Threads::new(sockets.len()).map_err(Error::start)?);
    let ranks = roster.members.len();
    let seat = |(me, socket): (usize, Socket)| {
        let neighbours = roster.members.iter().filter(|member| member.machine == roster.members[me].machine);
        let peers = Peers::new(me, roster.clone(), &identity, settings.peer_timeout, Instant::now())?;
        let (actor, node) =
            (Actor::new(me, ranks, settings.budget), Node::new(peers, me, socket, settings.link));
        let rank = Rank::start(me, actor, node, threads.clone(), neighbours.count() <= cores());
        Ok(Seat {
            session: Arc::new(Session::new(rank, is_launched)),
            roster: roster.clone(),
            forced: settings.forced,
        })
    };
    sockets.into_iter().map(seat).collect()
}

/// This process's identity, the job's roster, and a socket for each of the process's ranks.
type Formed = (Identity, Arc<Roster>, Vec<(usize, Socket)>);

async fn join(ticket: Ticket, rank: usize, identity: Identity) -> Result<Formed> {
    let (sender, joined) = tokio::sync::oneshot::channel();
    let join = move || {
        let socket = Socket::bind(ticket.reach()).map_err(Error::start)?;
        let roster = rankwise_net::join(&ticket, rank, &identity, &socket)?;
        Ok((identity, roster, vec![(rank, socket)]))
    };
    std::thread::Builder::new().spawn(|| drop(sender.send(join()))).map_err(Error::start)?;
    joined.await.map_err(Error::start)?
}

fn assemble(ranks: usize, identity: Identity) -> Result<Formed> {
    if ranks == 0 {
        return Err(Error::start("argument `ranks` is 0, but a job needs at least 1"));
    }
    let sockets =
        (0..ranks).map(|_| Socket::bind(Reach::Host)).collect::<Result<Vec<_>, _>>().map_err(Error::start)?;
    let members = sockets.iter().map(|socket| Member::new(&identity, socket)).collect::<Result<_, _>>()?;
    Ok((identity, Arc::new(Roster::new(members)?), sockets.into_iter().enumerate().collect()))
}
