//! Making communicators from others.
//!
//! A new communicator's id derives from its parent's and from the number of the call that made it,
//! so ranks agree on it without a message.

use std::sync::Arc;

use rankwise_collectives::{Fault, Location};

use super::{Comm, Context, Group, Mailbox, context::Groups};
use crate::{
    Operation, Result, Work,
    actor::{CommId, Life, short},
};

impl Mailbox {
    /// The communicator that a call has just made.
    pub(super) fn child(&self, id: CommId, label: &str, groups: Groups) -> Comm {
        let context = self.context.open(id, &format!("{}/{label}", self.name()), groups, Life::Made);
        self.adopt(context.expect("each call makes its own ids"))
    }

    pub(super) fn adopt(&self, context: Context) -> Comm {
        Comm { mailbox: Mailbox { context: Arc::new(context), session: self.session.clone() } }
    }

    /// Checks that argument `name` has only ranks of this communicator.
    pub(super) fn check_subgroup(&self, name: &str, group: &Group) -> Result<(), Fault> {
        if !group.is_seen_by(self.context.host.me) {
            return Err(Fault::argument(name, "was made by another rank"));
        }
        let stranger = group.members().find(|&peer| !self.context.groups.local.contains(peer));
        let problem = |peer| format!("has rank {peer} of the world, which is not in {:?}", self.name());
        stranger.map_or(Ok(()), |peer| Err(Fault::argument(name, problem(peer))))
    }
}

impl Comm {
    /// Opens the communicator called `name` among the same ranks. That sends no message, and ranks
    /// may open their channels in any order.
    ///
    /// ```
    /// # use rankwise::op::Sum;
    /// # rankwise::doctest(2, async |mut world| {
    /// let mut metrics = world.channel("metrics")?;
    /// let task = tokio::spawn(async move { metrics.allreduce(1, Sum).await });
    /// assert_eq!(world.allreduce(10, Sum).await?, 20);
    /// assert_eq!(task.await.unwrap()?, 2);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::Cause::Invalid) if this rank has that channel open already. Once that is dropped, it can
    /// be opened again, and goes on where it was.
    pub fn channel(&self, name: &str) -> Result<Self> {
        self.named(self.context.derive_id(&[b"c", name.as_bytes()]), name, self.context.groups.clone())
    }

    /// Opens the communicator called `name` among the ranks of `group`, which alone call this. It is
    /// a [`channel`](Self::channel) in every other way.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// if world.rank() > 0 {
    ///     let mut workers = world.channel_among(&world.group().exclude([0])?, "workers")?;
    ///     assert_eq!(workers.allgather(world.rank()).await?, [1, 2]);
    /// }
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::Cause::Invalid) if it is open already, if this rank is not in `group`, or
    /// if `group` has a rank that this communicator lacks.
    #[doc(alias = "create_group")]
    pub fn channel_among(&self, group: &Group, name: &str) -> Result<Self> {
        let outside = || Fault::argument("group", format!("is {group:?}, which lacks this rank"));
        let checked = self.check_subgroup("group", group).and_then(|()| group.rank().ok_or_else(outside));
        checked.map_err(|fault| self.context.error("channel", fault))?;
        self.named(
            self.context.derive_id(&[b"g", &group.key(), name.as_bytes()]),
            name,
            Groups::one(group.clone()),
        )
    }

    /// Makes a communicator with the same ranks. It counts as a collective, but sends no message.
    ///
    /// ```
    /// # rankwise::doctest(2, async |mut world| {
    /// let mut library = world.duplicate()?;
    /// library.barrier().await?;
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [every collective](Comm#collectives) that this rank already knows of.
    #[doc(alias = "dup")]
    #[track_caller]
    pub fn duplicate(&mut self) -> Result<Self> {
        let id = self.construct("duplicate", Ok(()))?;
        Ok(self.child(id, "duplicate", self.context.groups.clone()))
    }

    /// Makes a communicator of `group` for its members, and gives the others `None`. Ranks may pass
    /// different groups if those have no member in common. It sends no message.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// let ends = world.group().include([2, 0])?;
    /// assert_eq!(world.create(&ends)?.map(|ends| ends.rank()), [Some(1), None, Some(0)][world.rank()]);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`duplicate`](Self::duplicate), or if `group` has a rank that this communicator lacks.
    #[track_caller]
    pub fn create(&mut self, group: &Group) -> Result<Option<Self>> {
        let id = self.construct("create", self.check_subgroup("group", group))?;
        Ok(group.rank().map(|_| self.subset(id, "group", group.clone())))
    }

    /// Makes a communicator for each `color`, with its ranks in the order of their `key`s, and of
    /// their present ranks after that. A rank without a color gets `None`.
    ///
    /// ```
    /// # rankwise::doctest(4, async |mut world| {
    /// let (row, column) = (world.rank() / 2, world.rank() % 2);
    /// let mut mine = world.split(Some(row as u64), 0).await?.unwrap();
    /// assert_eq!((mine.rank(), mine.allgather(world.rank()).await?), (column, vec![2 * row, 2 * row + 1]));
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
        self.construct_with("split", move |mut private, parent| async move {
            let choices = choices(&mut private, color, key).await?;
            let group = |color| chosen(&parent.context.groups.local, &private, &choices, color);
            Ok(color.map(|color| parent.subset(private.context.id, &format!("color {color}"), group(color))))
        })
    }

    /// Makes a communicator for each host, of the ranks there. It sends no message.
    ///
    /// ```
    /// # rankwise::doctest(2, async |mut world| {
    /// assert_eq!(world.split_by_host()?.size(), 2);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`duplicate`](Self::duplicate).
    #[doc(alias = "split_type")]
    #[track_caller]
    pub fn split_by_host(&mut self) -> Result<Self> {
        self.split_by("split_by_host", |location| location.host)
    }

    /// Makes a communicator for each site: the ranks on one local network, within 2 ms there and back.
    /// It sends no message.
    ///
    /// ```
    /// # rankwise::doctest(2, async |mut world| {
    /// assert_eq!(world.split_by_site()?.size(), 2);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`duplicate`](Self::duplicate).
    #[track_caller]
    pub fn split_by_site(&mut self) -> Result<Self> {
        self.split_by("split_by_site", |location| location.site)
    }

    #[track_caller]
    fn split_by(&mut self, name: &'static str, place: fn(Location) -> usize) -> Result<Self> {
        let id = self.construct(name, Ok(()))?;
        let Context { groups, host, .. } = &*self.context;
        let atlas = host.lock().actor.atlas().clone();
        let locations = atlas.locations();
        let here = groups.local.members().filter(|&peer| place(locations[peer]) == place(locations[host.me]));
        Ok(self.subset(id, name.trim_start_matches("split_by_"), groups.local.of(here)))
    }

    /// A channel that no name of the user's can open.
    pub(crate) fn internal_channel(&self, name: &str) -> Result<Self> {
        self.named(self.context.derive_id(&[b"i", name.as_bytes()]), name, self.context.groups.clone())
    }

    fn named(&self, id: CommId, name: &str, groups: Groups) -> Result<Self> {
        let context = self.context.open(id, &format!("{}/{name}", self.name()), groups, Life::Named);
        context.map(|context| self.adopt(context)).ok_or_else(|| {
            let problem = format!("is {:?}, which is open already on this rank", short(name));
            self.context.error("channel", Fault::argument("name", problem))
        })
    }
}

impl Mailbox {
    /// The communicator of one of the groups that the call with this id has made.
    pub(super) fn subset(&self, call: CommId, label: &str, group: Group) -> Comm {
        self.child(super::context::hash_id(call, &[&group.key()]), label, Groups::one(group))
    }
}

/// A rank's color and key, if it has a color.
pub(super) type Choice = Option<(u64, i64)>;

/// Every rank's choice.
pub(super) async fn choices(all: &mut Comm, color: Option<u64>, key: i64) -> Result<Vec<Choice>> {
    let mine = [[color.is_some().into(), color.unwrap_or(0), key.cast_unsigned()]];
    let choice = |[has, color, key]: [u64; 3]| (has != 0).then_some((color, key.cast_signed()));
    Ok(all.allgather(mine).await?.into_iter().map(choice).collect())
}

/// The members of `group` that chose `color`, by their keys. `all` is where `choices` came from.
pub(super) fn chosen(group: &Group, all: &Comm, choices: &[Choice], color: u64) -> Group {
    let key = |peer| choices[all.context.groups.local.rank_of(peer)?].filter(|choice| choice.0 == color);
    let mut keyed: Vec<_> = group.members().filter_map(|peer| Some((key(peer)?.1, peer))).collect();
    keyed.sort_by_key(|&(key, _)| key);
    group.of(keyed.into_iter().map(|(_, peer)| peer))
}
