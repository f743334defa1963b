//! Finds out which job this process belongs to, and makes its ranks.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rankwise_net::{
    Coordinator, Identity, Joined, Member, Memory, Node, Party, Peers, Place, Roster, Ticket,
    io::{Reach, Socket},
    variables,
};

use super::{
    Session,
    engine::{self, Engine},
    launched,
};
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
    settings: Settings,
}

impl Seat {
    pub async fn open_world(&self) -> Result<Comm> {
        self.session.open_world(&self.roster, &self.settings).await
    }
}

/// Joins the launcher's job if there is one, and otherwise makes a job of `ranks` ranks.
pub(super) async fn form(settings: &Settings, ranks: usize) -> Result<Vec<Seat>> {
    let Some(engine) = Engine::innermost() else {
        return Formed::alone(settings, ranks)?.seats(settings, false);
    };
    if *engine != engine::RANKWISE {
        return launched::form(settings, engine).await?.seats(settings, true);
    }
    let ticket = variable(variables::TICKET, str::parse)?.expect("that launcher is known by its ticket");
    let place = match (variable(variables::RANK, str::parse)?, variable(variables::PARTY, str::parse)?) {
        (Some(rank), _) => Place::Fixed { rank, of: None },
        (None, party) => Place::Open(party.map_or_else(|| Party::new(1), Ok)?),
    };
    Formed::by_ticket(settings, ticket, place).await?.seats(settings, true)
}

/// A process's part in a job, before its ranks run.
pub(super) struct Formed {
    identity: Identity,
    memory: Option<Memory>,
    ranks: Vec<Joined>,
    coordinator: Option<Coordinator>,
}

impl Formed {
    /// A job of `ranks` ranks in this process.
    pub fn alone(settings: &Settings, ranks: usize) -> Result<Self> {
        if ranks == 0 {
            return Err(Error::start("argument `ranks` is 0, but a job needs at least 1"));
        }
        let sockets =
            (0..ranks).map(|_| Socket::bind(Reach::Host, settings.ports)).collect::<Result<Vec<_>, _>>()?;
        let (identity, memory) = (Identity::generate()?, offer(settings, || Memory::for_threads(ranks)));
        let member = |(rank, socket)| {
            Ok(placed(settings, Member::new(&identity, socket)?.sharing(memory.as_ref()), rank))
        };
        let roster = Arc::new(Roster::new(sockets.iter().enumerate().map(member).collect::<Result<_>>()?)?);
        let joined = |(rank, socket)| Joined { rank, roster: roster.clone(), socket, relay: None };
        Ok(Self {
            ranks: sockets.into_iter().enumerate().map(joined).collect(),
            identity,
            memory,
            coordinator: None,
        })
    }

    pub async fn by_ticket(settings: &Settings, ticket: Ticket, place: Place) -> Result<Self> {
        let rank = if let Place::Fixed { rank, .. } = place { Some(rank) } else { None };
        Ok(Applicant::new(settings, ticket.reach(), rank)?.join(ticket, place, None).await?)
    }

    /// Joins the job of a coordinator in this process, which the rank then keeps.
    pub async fn as_host(settings: &Settings, coordinator: Coordinator, place: Place) -> Result<Self> {
        let error = match Self::by_ticket(settings, coordinator.ticket().clone(), place).await {
            Ok(formed) => return Ok(Self { coordinator: Some(coordinator), ..formed }),
            Err(error) => error,
        };
        coordinator.finish().await;
        let mut last = None;
        while let Some(notice) = coordinator.notice().await {
            last = Some(notice).filter(|notice| notice.starts_with("refused")).or(last);
        }
        Err(last.map_or(error.clone(), |notice| Error::start(format!("{}; rank 0 {notice}", error.cause()))))
    }

    pub fn seats(self, settings: &Settings, is_launched: bool) -> Result<Vec<Seat>> {
        let Self { identity, memory, ranks, mut coordinator } = self;
        let (roster, first) = (ranks[0].roster.clone(), ranks[0].rank);
        let Member { processors, machine, .. } = &roster.members[first];
        let threads = Arc::new(Threads::new(ranks.len(), processors.usable).map_err(Error::start)?);
        let neighbours = roster.members.iter().filter(|member| member.machine == *machine);
        let load = (processors.load(neighbours.map(|member| &member.processors)), processors.is_rationed());
        let seat = |Joined { rank: me, roster, socket, relay }| {
            let mut peers = Peers::new(
                me,
                roster.clone(),
                &identity,
                memory.clone(),
                settings.peer_timeout,
                Instant::now(),
            )?;
            relay.into_iter().for_each(|relay| peers.use_relay(relay));
            let mut actor = Actor::new(me, roster.members.len(), settings.budget);
            (actor.waits.patience, actor.keeps_losses_to_itself) =
                (settings.wait_notice, settings.is_diagnosing);
            let rank =
                Rank::start(me, actor, Node::new(peers, me, socket, settings.link), threads.clone(), load);
            #[cfg(target_os = "linux")]
            if me == first {
                crate::driver::status::answer_status(&rank, roster.id());
            }
            let session = Arc::new(Session::new(rank, is_launched, coordinator.take()));
            Ok(Seat { session, roster, settings: settings.clone() })
        };
        ranks.into_iter().map(seat).collect()
    }
}

/// A process that is about to be one rank of a job.
pub(super) struct Applicant {
    identity: Identity,
    memory: Option<Memory>,
    member: Member,
    socket: Socket,
}

impl Applicant {
    pub fn new(settings: &Settings, reach: Reach, rank: Option<usize>) -> Result<Self> {
        let (identity, socket) = (Identity::generate()?, Socket::bind(reach, settings.ports)?);
        let memory = offer(settings, Memory::for_process);
        let member =
            placed(settings, Member::new(&identity, &socket)?.sharing(memory.as_ref()), rank.unwrap_or(0));
        Ok(Self { identity, memory, member, socket })
    }

    pub async fn join(
        self,
        ticket: Ticket,
        place: Place,
        patience: Option<Duration>,
    ) -> Result<Formed, rankwise_net::Error> {
        let Self { identity, memory, member, socket } = self;
        let joined = rankwise_net::join(ticket, place, (member, &identity, socket), patience).await?;
        Ok(Formed { identity, memory, ranks: vec![joined], coordinator: None })
    }

    #[cfg(unix)]
    pub fn exchange_over_pmi(
        self,
        descriptor: std::os::fd::RawFd,
        rank: usize,
        size: usize,
    ) -> Result<Formed> {
        let Self { identity, memory, member, socket } = self;
        let roster = Arc::new(rankwise_net::exchange_over_pmi(descriptor, rank, size, &member)?);
        Ok(Formed {
            identity,
            memory,
            ranks: vec![Joined { rank, roster, socket, relay: None }],
            coordinator: None,
        })
    }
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
