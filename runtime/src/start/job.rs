//! Finds out which job this process belongs to, and makes its ranks.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use rankwise_net::{
    Coordinator, Emulator, Identity, Joined, Member, Memory, Node, Party, Past, Peers, Place, Roster, Ticket,
    io::{Reach, Socket},
    variables,
};

use super::{
    Session, Tenure, launched,
    launcher::{self, Launcher},
};
use crate::{
    Comm, Error, Result, Settings,
    driver::{Rank, Threads},
    settings::variable,
};

/// One of this process's ranks, which it keeps in its job.
pub(super) struct Seat(Arc<Tenure>);

impl Seat {
    pub fn new(session: Arc<Session>) -> Self {
        let tenure = session.tenure.clone();
        *tenure.seated.lock() = Some(session);
        Self(tenure)
    }

    /// The latest, if the rank has gone on to a job with newcomers.
    pub fn session(&self) -> Arc<Session> {
        self.0.seated.lock().clone().expect("it is there until the drop")
    }

    pub async fn open_world(&self) -> Result<Comm> {
        self.session().open_world().await
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let _session = self.0.seated.lock().take();
    }
}

/// Joins the launcher's job if there is one, and otherwise makes a job of `ranks` ranks.
pub(super) async fn form(settings: &Settings, ranks: usize) -> Result<Vec<Seat>> {
    let Some(launcher) = Launcher::innermost() else {
        return Formed::alone(settings, ranks)?.seats(settings, false);
    };
    if *launcher != launcher::RANKWISE {
        return launched::form(settings, launcher).await?.seats(settings, true);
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
        let member = |socket| {
            Ok(Member::new(&identity, socket)?.sharing(memory.as_ref()).pretending(settings.pretence()))
        };
        let roster = Arc::new(Roster::new(sockets.iter().map(member).collect::<Result<_>>()?)?);
        let joined = |(rank, socket)| Joined::new(rank, roster.clone(), socket, Past::default());
        Ok(Self {
            ranks: sockets.into_iter().enumerate().map(joined).collect(),
            identity,
            memory,
            coordinator: None,
        })
    }

    pub async fn by_ticket(settings: &Settings, ticket: Ticket, place: Place) -> Result<Self> {
        Ok(Applicant::new(settings, ticket.reach())?.join(ticket, place, None).await?)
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

    pub fn seats(mut self, settings: &Settings, is_launched: bool) -> Result<Vec<Seat>> {
        let mut coordinator = self.coordinator.take();
        let tenure =
            || Arc::new(Tenure { is_launched, coordinator: coordinator.take(), ..Tenure::new(settings) });
        Ok(self.sessions(settings, tenure)?.into_iter().map(Seat::new).collect())
    }

    /// Starts the one rank of a process that has applied.
    pub fn session(self, tenure: Arc<Tenure>) -> Result<Arc<Session>> {
        Ok(self.sessions(&tenure.settings, || tenure.clone())?.remove(0))
    }

    fn sessions(
        self,
        settings: &Settings,
        mut tenure: impl FnMut() -> Arc<Tenure>,
    ) -> Result<Vec<Arc<Session>>> {
        let Self { identity, memory, ranks, .. } = self;
        let (mut roster, first) = (ranks[0].roster.clone(), ranks[0].rank);
        let size = roster.members.len();
        roster.follow_pretences();
        let Member { processors, machine, .. } = &roster.members[first];
        let neighbours =
            || roster.members.iter().enumerate().filter(|(_, member)| member.machine == *machine);
        let load =
            (processors.load(neighbours().map(|(_, member)| &member.processors)), processors.is_rationed());
        let cores = settings
            .actor_cores
            .iter()
            .cycle()
            .skip(neighbours().take_while(|&(rank, _)| rank < first).count());
        let threads =
            Threads::new(ranks.len(), processors.usable, cores.take(ranks.len()).copied().collect());
        let threads = Arc::new(threads.map_err(Error::start)?);
        let session = |Joined { rank: me, socket, relay, past, .. }| {
            let (tenure, reach) = (tenure(), socket.reach());
            let mut peers = Peers::new(
                me,
                roster.clone(),
                &identity,
                memory.clone(),
                settings.peer_timeout,
                Instant::now(),
            )?;
            relay.into_iter().for_each(|relay| peers.use_relay(relay));
            let emulator =
                settings.link.map(|link| Emulator::new(link, (me, size), &peers, load.0)).transpose();
            let (node, tracer) =
                (Node::new(peers, socket, emulator.map_err(Error::start)?), tenure.tracer(me, &roster));
            let rank = Rank::new((me, size), settings, node, threads.clone(), load, tracer);
            rank.lock().actor.alignment.may_share_clock = roster.members[0].machine == *machine;
            rank.start_home();
            #[cfg(target_os = "linux")]
            if me == first && !rankwise_net::io::is_portable() {
                crate::driver::status::answer_status(&rank, roster.id());
            }
            Ok(Arc::new(Session { rank, roster: roster.clone(), reach, past, tenure }))
        };
        ranks.into_iter().map(session).collect()
    }
}

/// A process that is about to be one rank of a job.
pub(super) struct Applicant {
    identity: Identity,
    memory: Option<Memory>,
    pub member: Member,
    socket: Socket,
}

impl Applicant {
    pub fn new(settings: &Settings, reach: Reach) -> Result<Self> {
        let (identity, socket) = (Identity::generate()?, Socket::bind(reach, settings.ports)?);
        let memory = offer(settings, Memory::for_process);
        let member =
            Member::new(&identity, &socket)?.sharing(memory.as_ref()).pretending(settings.pretence());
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

    /// Takes its place in a roster that the ranks have made themselves.
    pub fn enter(self, rank: usize, roster: Arc<Roster>, past: Past) -> Formed {
        let Self { identity, memory, socket, .. } = self;
        Formed { identity, memory, ranks: vec![Joined::new(rank, roster, socket, past)], coordinator: None }
    }

    #[cfg(unix)]
    pub fn exchange_over_pmi(
        self,
        descriptor: std::os::fd::RawFd,
        rank: usize,
        size: usize,
    ) -> Result<Formed> {
        let roster = rankwise_net::exchange_over_pmi(descriptor, rank, size, &self.member)?;
        Ok(self.enter(rank, roster.into(), Past::default()))
    }
}

fn offer(settings: &Settings, make: impl FnOnce() -> std::io::Result<Memory>) -> Option<Memory> {
    settings.shares_memory().then(make)?.inspect_err(|error| tracing::info!(%error, "no shared memory")).ok()
}
