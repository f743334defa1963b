//! Takes newcomers into a job that is running.
//!
//! A roster never changes. So the survivors form a new job with the newcomers, agree in the old one that all
//! of them are in it, and only then tell the newcomers that it holds.

use std::{pin::pin, sync::Arc};

use futures::future::{Either, select};
use rankwise_collectives::Fault;
use rankwise_net::{Admission, Coordinator, Hosting, Member, Past, Roster, Ticket, io::Reach};

use super::{Session, job::Applicant};
use crate::{Any, Cause, Comm, Error, Result, Serde, driver};

/// The flags of a rank at whose door nobody waits, and nobody from another host.
const NOBODY: u64 = 1;
const NOBODY_FROM_AFAR: u64 = 2;

impl Comm {
    /// Gives a ticket with which processes can [`join`](crate::join) this job at its next
    /// [`regroup`](Self::regroup). Any rank can invite. Its ticket stays the same, and holds until it leaves.
    ///
    /// # Errors
    ///
    /// As for [`host`](crate::host), or [`Invalid`](Cause::Invalid) after an invitation of another `reach`.
    pub async fn invite(&self, reach: Reach) -> Result<Ticket> {
        let tenure = &self.session("invite")?.tenure;
        let (admission, ports, relay) =
            (Admission::Newcomers, tenure.settings.ports, tenure.settings.relay.clone());
        let hosting = Hosting { ranks: 1, admission, reach, ports, secret: None, relay };
        let door =
            tenure.door.get_or_try_init(async || Coordinator::start(hosting).await.map(Arc::new)).await?;
        let fault = || Fault::argument("reach", format!("is {reach:?}, unlike that of this rank's ticket"));
        (door.ticket().reach() == reach)
            .then(|| door.ticket().clone())
            .ok_or_else(|| Error::new(self.host().me, "invite", fault()))
    }

    /// Gives the next communicator: the ranks that have neither left nor been lost, in their order, and then
    /// those that wait with an [invitation](Self::invite). All ranks that still run must call it.
    ///
    /// With newcomers the result is the world of a new job, which has each rank's [`Settings`](crate::Settings). A rank
    /// leaves the old job when it has dropped all of that job's communicators. If newcomers cannot be taken in,
    /// they get an error, and the others a notice and a communicator without them.
    ///
    /// ```
    /// # use rankwise::{Reach, op::Sum};
    /// # rankwise::doctest(3, async |mut world| {
    /// if world.rank() == 0 {
    ///     return world.leave().await;
    /// } else if world.rank() == 2 {
    ///     let ticket = world.invite(Reach::Host).await?;
    ///     // This would be another process.
    ///     tokio::spawn(async move { rankwise::join(&ticket).await?.allreduce(100, Sum).await });
    /// }
    /// world = world.regroup().await?;
    /// while world.size() < 3 {
    ///     world = world.regroup().await?;
    /// }
    /// assert_eq!(world.allreduce(1, Sum).await?, 102);
    /// # Ok(()) });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// That of [`agree`](Self::agree).
    ///
    /// # Errors
    ///
    /// [`Cause::Minority`] as for [`agree`](Self::agree), or if no more than half of a [service](crate::service)'s
    /// names are left.
    pub async fn regroup(mut self) -> Result<Self> {
        let session = self.session("regroup")?.clone();
        let (mut newcomers, mut flags) = (Vec::new(), NOBODY | NOBODY_FROM_AFAR);
        if let Some(door) = session.tenure.door.get() {
            newcomers = door.newcomers().await;
            if !newcomers.is_empty() {
                flags = if door.ticket().reach() == Reach::Host { NOBODY_FROM_AFAR } else { 0 };
            }
        }
        let (mut next, agreement) = self.survivors("regroup", flags).await?;
        drop(self);
        if agreement.flags & NOBODY == 0 {
            let reach = if agreement.flags & NOBODY_FROM_AFAR == 0 { Reach::Network } else { session.reach };
            next = grow(next, &session, reach, newcomers).await?;
        }
        let me = session.rank.me;
        // Its drop would block the caller's thread for the same.
        if let Some(former) = Arc::into_inner(session) {
            former.depart(None, false).await.ok();
            let unreported = former.rank.lock().unreported.take();
            next.session("regroup")?.rank.lock().unreported = unreported;
        }
        next.session("regroup")?
            .check_names(&next.group())
            .map_err(|cause| Error::new(me, "regroup", cause))?;
        Ok(next)
    }

    pub(crate) fn session(&self, operation: &'static str) -> Result<&Arc<Session>> {
        self.session.as_ref().ok_or_else(|| {
            Error::new(self.host().me, operation, Fault::argument("self", "belongs to one call"))
        })
    }
}

/// Ends a session at once, unless it is taken out.
struct Tentative(Option<Arc<Session>>);

impl Drop for Tentative {
    fn drop(&mut self) {
        self.0.iter().for_each(|session| session.abandon());
    }
}

/// Gives the world of a new job, or else those of the `elders` that are left.
async fn grow(mut elders: Comm, former: &Session, reach: Reach, newcomers: Vec<Member>) -> Result<Comm> {
    let mut world = None;
    // Declared after the world so that it is dropped before, which spares that a wait for ranks that never came.
    let mut tentative = Tentative(None);
    match form(&mut elders, former, reach, newcomers, &mut tentative).await {
        Ok(formed) => world = Some(formed),
        Err(error) => {
            elders.revoke();
            if !matches!(error.cause(), Cause::Revoked { .. }) {
                driver::publish(&format!("rank {} goes on without the newcomers: {error}", former.rank.me));
            }
        }
    }
    let (left, agreement) = elders.survivors("regroup", world.is_some().into()).await?;
    let Some(world) = world.take_if(|_| agreement.flags == 1 && agreement.absent.is_empty()) else {
        return Ok(left);
    };
    let (session, welcome) = (tentative.0.take(), world.internal_channel("welcome")?);
    for newcomer in elders.size()..world.size() {
        // One that is lost by now is missed at the next call.
        welcome.send(newcomer, 0, [0u8; 0]).await.ok();
    }
    let _former = former
        .tenure
        .seated
        .lock()
        .as_mut()
        .zip(session)
        .map(|(seated, next)| std::mem::replace(seated, next));
    Ok(world)
}

async fn form(
    elders: &mut Comm,
    former: &Session,
    reach: Reach,
    newcomers: Vec<Member>,
    tentative: &mut Tentative,
) -> Result<Comm> {
    let (me, tenure) = (elders.rank(), &former.tenure);
    let applicant = Applicant::new(&tenure.settings, reach)?;
    let member = applicant.member.clone().succeeding(&former.roster.members[former.rank.me]);
    let roster = match elders.gather(0, Serde((member, newcomers))).await? {
        Some(all) => {
            let (members, newcomers): (Vec<_>, Vec<_>) = all.into_iter().unzip();
            Some(Serde(Arc::new(Roster::new([members, newcomers.concat()].concat())?)))
        }
        None => None,
    };
    let (roster, past) =
        (elders.broadcast(0, roster).await?, Past { elders: elders.size(), ..former.past.clone() });
    if roster.members.len() < past.elders {
        return Err(Error::start("rank 0's roster leaves ranks out"));
    }
    let session =
        tentative.0.insert(applicant.enter(me, roster.clone(), past.clone()).session(tenure.clone())?);
    session.rank.lock().actor.alignment.offset = former.rank.lock().actor.alignment.offset;
    let opened = async {
        match tenure.door.get() {
            Some(door) if !door.admit(roster, past).await => {
                Err(Error::start("one of them no longer answers"))
            }
            _ => session.open_world().await,
        }
    };
    // Nothing is sent to this receive, which fails if another elder does.
    match select(pin!(opened), elders.recv::<[u8; 0]>(Any, 0)).await {
        Either::Left((world, _)) => world,
        Either::Right((outcome, _)) => outcome.and(Err(Error::start("a rank has sent a stray message"))),
    }
}

/// Succeeds if any of the first `elders` ranks says that the job holds.
pub(super) async fn await_welcome(world: &Comm, elders: usize) -> Result<()> {
    let (welcome, mut is_welcome) = (world.internal_channel("welcome")?, false);
    for elder in 0..elders {
        is_welcome |= welcome.recv::<[u8; 0]>(elder, 0).await.is_ok();
    }
    is_welcome
        .then_some(())
        .ok_or_else(|| Error::start("the job has lost a rank while it took this one in; join again"))
}
