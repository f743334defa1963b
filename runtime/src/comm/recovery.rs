//! Going on after a rank is lost: revoke, agree and shrink.
//!
//! An agreement is one run of Paxos, led by the first rank that is not lost. A member reports to one leader
//! after another, and never again listens to one that it has lost. A leader proposes what an earlier one
//! proposed, if any member took that, and decides once a majority has taken it.

use futures::future::{try_join, try_join_all};
use serde::{Deserialize, Serialize};

use super::{Comm, Mailbox, context::Groups};
use crate::{Cause, Error, Result, Serde, actor::INTERNAL};

/// What all survivors have [agreed](Comm::agree) on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Agreement {
    /// The bits that every rank which took part has set.
    pub flags: u64,
    /// The communicator's ranks that took no part, as they are lost or have shut down.
    pub absent: Vec<usize>,
}

/// The last proposal that a member took, and its leader.
type Taken = Option<(usize, Agreement)>;
type Verdict = Result<Agreement, Cause>;

#[derive(Serialize, Deserialize)]
enum Word {
    /// The member's flags, and the call that it makes.
    Report(u64, String, Taken),
    Proposal(Agreement),
    Taken,
    /// Each member's last word to each other.
    Verdict(Verdict),
}

impl Mailbox {
    /// Makes all sends, receives and collectives on this communicator fail with [`Cause::Revoked`], on all of
    /// its ranks, now and later. That frees the ranks that wait for one which has seen a failure.
    ///
    /// [`Comm::shrink`] has an example.
    pub fn revoke(&self) {
        let cause = Cause::Revoked { communicator: self.name().into(), rank: self.context.host.me };
        let mut state = self.context.host.lock();
        state.actor.revoke(self.context.id, cause);
        state.step_now();
    }
}

impl Comm {
    /// Gives all ranks that survive the same [`Agreement`], whichever ranks are lost before or meanwhile. It
    /// works on a communicator that is revoked or out of step. All ranks that still run must call it. The
    /// loss of the absent ranks is then no error at shutdown.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// let step_succeeded = world.rank() != 1;
    /// let agreement = world.agree(step_succeeded.into()).await?;
    /// assert_eq!((agreement.flags, agreement.absent), (0, vec![]));
    /// # Ok(()) });
    /// ```
    ///
    /// # Cancel safety
    ///
    /// Dropping it before its end fails it with [`Cause::Revoked`] on the ranks that have not yet agreed.
    ///
    /// # Errors
    ///
    /// [`Cause::Minority`] unless most of the ranks that are not known to have exited take part.
    pub fn agree(&mut self, flags: u64) -> impl Future<Output = Result<Agreement>> + Send + use<> {
        let mut member = Member::new(self, "agree");
        async move { member.agree(flags).await }
    }

    /// Makes a communicator of the ranks that survive, in their order.
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::doctest(3, async |mut world| {
    /// if world.rank() == 1 {
    ///     return Ok(());
    /// }
    /// while world.allreduce(1, Sum).await.is_err() {
    ///     world.revoke();
    ///     world = world.shrink().await?;
    /// }
    /// assert_eq!(world.size(), 2);
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [`agree`](Self::agree).
    pub fn shrink(&mut self) -> impl Future<Output = Result<Self>> + Send + use<> {
        let (survivors, parent) = (self.survivors("shrink", 0), self.mailbox.clone());
        async move {
            let (shrunk, _) = survivors.await?;
            // What stood for a service must still do so.
            let service =
                parent.session.as_ref().filter(|session| session.check_names(&parent.group()).is_ok());
            let checked = service.map_or(Ok(()), |session| session.check_names(&shrunk.group()));
            checked.map(|()| shrunk).map_err(|cause| parent.context.error("shrink", cause))
        }
    }

    /// An agreement, and the communicator of those that took part.
    pub(crate) fn survivors(
        &mut self,
        operation: &'static str,
        flags: u64,
    ) -> impl Future<Output = Result<(Self, Agreement)>> + Send + use<> {
        let (mut member, parent) = (Member::new(self, operation), self.mailbox.clone());
        async move {
            let agreement = member.agree(flags).await?;
            let survivors = parent.group().exclude(agreement.absent.iter().copied())?;
            let mut shrunk = parent.subset(member.comm.context.id, "shrunk", survivors);
            // A service may shrink for ever, and its names must not grow.
            shrunk.set_name(&format!("{}/shrunk", parent.name().trim_end_matches("/shrunk")));
            Ok((shrunk, agreement))
        }
    }
}

/// One rank's part in one agreement.
struct Member {
    /// The agreement's own.
    comm: Comm,
    operation: &'static str,
    /// The ranks whose verdicts have come, or that are lost.
    is_done: Vec<bool>,
    has_ended: bool,
}

impl Member {
    fn new(parent: &Comm, operation: &'static str) -> Self {
        let number = parent.context.host.lock().actor.count_agreement(parent.context.id);
        let id = parent.context.derive_id(&[b"a", &number.to_le_bytes()]) | INTERNAL;
        let comm = parent.child(id, operation, Groups::one(parent.group()));
        Self { is_done: vec![false; comm.size()], comm, operation, has_ended: false }
    }

    async fn agree(&mut self, flags: u64) -> Result<Agreement> {
        let verdict = self.reach_verdict(flags).await?;
        // The leader may be lost before all have it.
        // Without credit a send waits for its receive, so both go on at once.
        let word = Word::Verdict(verdict.clone());
        try_join(self.tell_all(&word), try_join_all(self.others().map(|rank| self.hear_out(rank)))).await?;
        self.has_ended = true;
        let is_sound = |agreement: &Agreement| !agreement.absent.contains(&self.comm.rank());
        let verdict = verdict.and_then(|agreement| {
            Some(agreement)
                .filter(is_sound)
                .ok_or(Cause::Minority { reachable: 1, members: self.comm.size() })
        });
        let (agreement, all) = (verdict.map_err(|cause| self.error(cause))?, self.comm.group());
        let mut state = self.comm.context.host.lock();
        agreement
            .absent
            .iter()
            .filter(|&&rank| rank < all.len())
            .for_each(|&rank| state.actor.write_off(all.peer(rank)));
        Ok(agreement)
    }

    async fn reach_verdict(&mut self, flags: u64) -> Result<Verdict> {
        let mut taken = None;
        for leader in 0..self.comm.rank() {
            self.tell(leader, &Word::Report(flags, self.operation.into(), taken.clone())).await?;
            while let Some(word) = self.listen(leader).await? {
                match word {
                    Word::Verdict(verdict) => return Ok(verdict),
                    Word::Proposal(agreement) => taken = Some((leader, agreement)),
                    _ => continue,
                }
                self.tell(leader, &Word::Taken).await?;
            }
        }
        self.lead(flags, taken).await
    }

    async fn lead(&mut self, mut flags: u64, mut taken: Taken) -> Result<Verdict> {
        let (me, mut present) = (self.comm.rank(), vec![self.comm.rank()]);
        for rank in me + 1..self.comm.size() {
            match self.listen(rank).await? {
                Some(Word::Verdict(verdict)) => return Ok(verdict),
                Some(Word::Report(_, operation, _)) if operation != self.operation => {
                    let (group, calls) = (self.comm.group(), [self.operation.into(), operation]);
                    let (communicator, ranks) = (self.comm.name().into(), [group.peer(me), group.peer(rank)]);
                    return Ok(Err(Cause::Mismatch { communicator, number: 0, ranks, calls }));
                }
                Some(Word::Report(theirs, _, their_taken)) => {
                    flags &= theirs;
                    taken = taken.into_iter().chain(their_taken).max_by_key(|(leader, _)| *leader);
                    present.push(rank);
                }
                _ => {}
            }
        }
        if let Err(cause) = self.check_majority(&present) {
            return Ok(Err(cause));
        }
        let absent = (0..self.comm.size()).filter(|rank| present.binary_search(rank).is_err()).collect();
        let (proposal, mut takers) =
            (taken.map_or(Agreement { flags, absent }, |(_, earlier)| earlier), vec![me]);
        self.tell_all(&Word::Proposal(proposal.clone())).await?;
        for &rank in &present[1..] {
            match self.listen(rank).await? {
                Some(Word::Verdict(verdict)) => return Ok(verdict),
                Some(Word::Taken) => takers.push(rank),
                _ => {}
            }
        }
        Ok(self.check_majority(&takers).map(|()| proposal))
    }

    /// `present` is in order.
    fn check_majority(&self, present: &[usize]) -> Result<(), Cause> {
        let (group, state) = (self.comm.group(), self.comm.context.host.lock());
        let counts =
            |rank: &usize| present.binary_search(rank).is_ok() || !state.actor.has_exited(group.peer(*rank));
        let (reachable, members) = (present.len(), (0..group.len()).filter(counts).count());
        (2 * reachable > members).then_some(()).ok_or(Cause::Minority { reachable, members })
    }

    fn others(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.comm.rank()).chain(self.comm.rank() + 1..self.comm.size())
    }

    /// The rank's next word, unless it is gone.
    async fn listen(&mut self, rank: usize) -> Result<Option<Word>> {
        let word = self.receive(rank).await?;
        self.is_done[rank] = matches!(word, None | Some(Word::Verdict(_)));
        Ok(word)
    }

    /// Takes the rank's words up to its last.
    async fn hear_out(&self, rank: usize) -> Result<()> {
        while !self.is_done[rank] && !matches!(self.receive(rank).await?, None | Some(Word::Verdict(_))) {}
        Ok(())
    }

    async fn receive(&self, rank: usize) -> Result<Option<Word>> {
        Ok(self.unless_gone(self.comm.recv::<Serde<Word>>(rank, 0).await)?.map(|(Serde(word), _)| word))
    }

    async fn tell(&self, rank: usize, word: &Word) -> Result<()> {
        self.unless_gone(self.comm.send(rank, 0, Serde(word)).await).map(drop)
    }

    async fn tell_all(&self, word: &Word) -> Result<()> {
        try_join_all(self.others().map(|rank| self.tell(rank, word))).await.map(drop)
    }

    fn unless_gone<T>(&self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(error) if matches!(error.cause(), Cause::PeerLost { .. } | Cause::PeerLeft { .. }) => {
                Ok(None)
            }
            outcome => outcome.map(Some).map_err(|error| self.error(error.cause().clone())),
        }
    }

    fn error(&self, cause: Cause) -> Error {
        self.comm.context.error(self.operation, cause)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if !self.has_ended {
            self.comm.revoke();
        }
    }
}
