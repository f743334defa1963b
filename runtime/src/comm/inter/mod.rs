//! Communicators between two groups.

mod collectives;

use std::ops::Deref;

pub use collectives::Root;
use rankwise_collectives::{Fault, Kind};

use super::{
    Comm, Group, Mailbox,
    construct::{choices, chosen},
    context::{Groups, hash_id},
};
use crate::{Layer, Operation, Result, Serde, Work, actor::CommId};

/// A communicator between two groups that have no rank in common.
///
/// Its [`Mailbox`] sends to and receives from the other group, by the ranks that they have there.
#[derive(Debug)]
pub struct InterComm(Comm);

impl Comm {
    /// Makes an intercommunicator between two groups of this communicator, and gives ranks that are
    /// in neither `None`. It counts as a collective, but sends no message.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// let (server, clients) = (world.group().include([0])?, world.group().exclude([0])?);
    /// let inter = world.between(&server, &clients)?.unwrap();
    /// assert_eq!((inter.size(), inter.remote_size()), if world.rank() == 0 { (1, 2) } else { (2, 1) });
    /// assert_eq!(inter.remote_group(), if world.rank() == 0 { clients } else { server });
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`create`](Self::create), or if a group is empty or the two overlap.
    #[track_caller]
    pub fn between(&mut self, one: &Group, other: &Group) -> Result<Option<InterComm>> {
        let within = self.check_subgroup("one", one).and_then(|()| self.check_subgroup("other", other));
        let id = self.construct("between", within.and_then(|()| check_sides(one, other)))?;
        let (local, remote) = if one.rank().is_some() { (one, other) } else { (other, one) };
        Ok(local.rank().map(|_| self.sides(id, local.clone(), remote.clone())))
    }

    /// Makes an intercommunicator with another communicator, whose ranks make the same call.
    ///
    /// Only the two leaders need a communicator in common. On rank `leader`, `bridge` is that, with
    /// the other leader's rank in it and a tag that is free for this; elsewhere it is not used.
    ///
    /// ```
    /// # rankwise::doctest(4, async |mut world| {
    /// let side = world.rank() % 2;
    /// let mut half = world.split(Some(side as u64), 0).await?.unwrap();
    /// let inter = half.connect(0, Some((&world, 1 - side, 99))).await?;
    /// assert!(inter.remote_group().members().eq([1 - side, 3 - side]));
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Comm#collectives).
    #[doc(alias = "intercomm_create")]
    #[track_caller]
    pub fn connect(
        &mut self,
        leader: usize,
        bridge: Option<(&Mailbox, usize, u32)>,
    ) -> Operation<impl Work<Output = InterComm> + use<>> {
        let bridge = bridge.map(|(mailbox, rank, tag)| (mailbox.clone(), rank, tag));
        self.construct_with("connect", move |mut private, parent| async move {
            let (local, ours) = (private.group(), private.context.id);
            let mut theirs: Option<Serde<(CommId, Vec<usize>)>> = None;
            if private.rank() == leader {
                let missing =
                    || parent.context.error("connect", Fault::argument("bridge", "is `None` on the leader"));
                let (bridge, rank, tag) = bridge.ok_or_else(missing)?;
                let introduction = Serde((ours, local.members().collect::<Vec<_>>()));
                theirs = Some(bridge.send_recv(rank, tag, introduction, rank, tag).await?.0);
            }
            let (theirs, members) = private.broadcast(leader, theirs).await?;
            let host = &parent.context.host;
            let world = Group::world(host.me, host.lock().actor.atlas().locations().len());
            let remote =
                world.include(members).and_then(|remote| check_sides(&local, &remote).map(|()| remote));
            let remote = remote.map_err(|fault| parent.context.error("connect", fault))?;
            Ok(parent.sides(ours ^ theirs, local, remote))
        })
    }
}

impl Mailbox {
    /// The intercommunicator that the call with this id has made.
    fn sides(&self, call: CommId, local: Group, remote: Group) -> InterComm {
        let mut keys = [local.key(), remote.key()];
        keys.sort();
        InterComm(self.child(hash_id(call, &[&keys[0], &keys[1]]), "inter", Groups::two(local, remote)))
    }
}

fn check_sides(one: &Group, other: &Group) -> Result<(), Fault> {
    if one.is_empty() || other.is_empty() || !one.intersection(other).is_empty() {
        return Err(Fault::argument(
            "other",
            format!("is {other:?} against {one:?}; each side needs ranks of its own"),
        ));
    }
    Ok(())
}

impl InterComm {
    /// The number of ranks in the other group.
    pub fn remote_size(&self) -> usize {
        self.context.remote_size()
    }

    pub(super) fn context_mut(&mut self) -> &mut super::Context {
        self.0.context_mut()
    }

    /// The other group.
    pub fn remote_group(&self) -> Group {
        self.context.groups.addressed.clone()
    }

    /// Makes one communicator of both groups. The group that passes `high` comes last; if both or
    /// neither do, the one whose first rank is later in the world.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// let all = inter.merge(world.rank() < 2).await?;
    /// assert!(all.group().members().eq([2, 3, 0, 1]));
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Comm#collectives).
    #[track_caller]
    pub fn merge(&mut self, high: bool) -> Operation<impl Work<Output = Comm> + use<>> {
        self.0.construct_with("merge", move |mut all, parent| async move {
            let choices = choices(&mut all, Some(0), high.into()).await?;
            Ok(parent.subset(all.context.id, "merged", chosen(&all.group(), &all, &choices, 0)))
        })
    }

    /// Splits both groups as [`Comm::split`] would. A color that one side lacks gives `None`.
    ///
    /// ```
    /// # use rankwise::{Parts, Root, op::Sum};
    /// # rankwise::doctest(4, async |mut world| {
    /// # let (front, back) = (world.group().include(0..2)?, world.group().include(2..4)?);
    /// # let mut inter = world.between(&front, &back)?.unwrap();
    /// # let root = if world.rank() < 2 { Root::Local(0) } else { Root::Remote(0) };
    /// let pair = inter.split(Some(inter.rank() as u64), 0).await?.unwrap();
    /// assert!(pair.remote_group().members().eq([(world.rank() + 2) % 4]));
    /// # Ok(()) });
    /// ```
    ///
    /// Its errors and cancel safety are those of [every collective](Comm#collectives).
    #[track_caller]
    pub fn split(
        &mut self,
        color: Option<u64>,
        key: i64,
    ) -> Operation<impl Work<Output = Option<Self>> + use<>> {
        self.0.construct_with("split", move |mut all, parent| async move {
            let (choices, Groups { local, addressed, .. }) =
                (choices(&mut all, color, key).await?, &parent.context.groups);
            let sides = color.map(|color| [local, addressed].map(|side| chosen(side, &all, &choices, color)));
            let sides = sides.filter(|[_, remote]| !remote.is_empty());
            Ok(sides.map(|[local, remote]| parent.sides(all.context.id, local, remote)))
        })
    }

    /// As [`Comm::last_algorithm`].
    pub fn last_algorithm(&self) -> Option<&'static str> {
        self.0.last_algorithm()
    }

    /// As [`Comm::duplicate`].
    #[track_caller]
    pub fn duplicate(&mut self) -> Result<Self> {
        self.0.duplicate().map(Self)
    }

    /// As [`Comm::channel`].
    pub fn channel(&self, name: &str) -> Result<Self> {
        self.0.channel(name).map(Self)
    }

    /// As [`Comm::custom`].
    #[track_caller]
    pub fn custom<T, B, F>(
        &mut self,
        name: &'static str,
        body: B,
    ) -> Operation<impl Work<Output = T> + use<T, B, F>>
    where
        T: Send,
        B: FnOnce(Self) -> F,
        F: Future<Output = Result<T>> + Send,
    {
        self.0.custom(name, |private| body(Self(private)))
    }

    /// As [`Comm::set_name`].
    pub fn set_name(&mut self, name: &str) {
        self.0.set_name(name);
    }

    /// As [`Comm::add_layer`].
    pub fn add_layer(&mut self, layer: impl Layer) {
        self.0.add_layer(layer);
    }

    /// As [`Comm::force`]. Between groups there is `direct`, and for a broadcast, reduce or allreduce `slices`.
    pub fn force(&mut self, operation: Kind, name: &str) -> Result<()> {
        self.0.force(operation, name)
    }
}

impl Deref for InterComm {
    type Target = Mailbox;

    fn deref(&self) -> &Mailbox {
        &self.0
    }
}
