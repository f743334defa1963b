//! Messages between two ranks.

mod probe;
mod recv;
mod send;
mod streams;

use std::{fmt, sync::Arc};

pub use probe::Message;
use rankwise_collectives::{Fault, Location, element::Signature};
pub use recv::Recv;
pub use streams::{Incoming, Outgoing};

use super::{Context, Group};
use crate::{
    Cause, PathInfo,
    actor::{Life, Matched, Pattern},
    driver::State,
    start::Session,
};

/// The sends and receives of one communicator, which derefs to it.
///
/// Clone it to use it in another task, while the communicator's owner makes collective calls.
///
/// ```
/// # rankwise::doctest(2, async |mut world| {
/// let mailbox = world.clone();
/// let task = tokio::spawn(async move { mailbox.recv::<u8>(1 - mailbox.rank(), 0).await });
/// world.barrier().await?;
/// world.send(1 - world.rank(), 0, 7u8).await?;
/// assert_eq!(task.await.unwrap()?.0, 7);
/// assert_eq!((world.name(), world.size(), world.group().len()), ("world", 2, 2));
/// # Ok(()) });
/// ```
#[derive(Clone)]
pub struct Mailbox {
    pub(super) context: Arc<Context>,
    pub(crate) session: Option<Arc<Session>>,
}

impl Mailbox {
    /// This rank's number, from 0 to [`size`](Self::size) - 1.
    pub fn rank(&self) -> usize {
        self.context.rank
    }

    /// The number of ranks; on an intercommunicator, in this rank's group.
    pub fn size(&self) -> usize {
        self.context.size()
    }

    /// Those ranks.
    pub fn group(&self) -> Group {
        self.context.groups.local.clone()
    }

    /// Where each of those ranks is, and what its wide-area link can do, as last agreed. A job within
    /// one site measures no bandwidth, and gives 0.
    ///
    /// ```
    /// # rankwise::doctest(2, async |world| {
    /// let network = world.network();
    /// assert_eq!(network[0].site, network[1].site);
    /// # Ok(()) });
    /// ```
    pub fn network(&self) -> Vec<Location> {
        let atlas = self.context.host.lock().actor.atlas().clone();
        self.context.groups.local.members().map(|peer| atlas.locations()[peer]).collect()
    }

    /// This rank's present way to the one that a send to `rank` reaches, once they are connected.
    ///
    /// ```
    /// # rankwise::doctest(2, async |world| {
    /// let path = world.path(1 - world.rank()).unwrap();
    /// assert_ne!(path.kind, rankwise::PathKind::Relayed);
    /// # Ok(()) });
    /// ```
    pub fn path(&self, rank: usize) -> Option<PathInfo> {
        self.context.host.lock().node.peers.path(self.context.peer("rank", rank).ok()?)
    }

    /// The name that errors call this communicator by.
    pub fn name(&self) -> &str {
        &self.context.name
    }

    pub(crate) fn host(&self) -> &crate::driver::Rank {
        &self.context.host
    }
}

impl fmt::Debug for Mailbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {} on {:?}", self.rank(), self.size(), self.name())
    }
}

/// As a receive's source or tag: whichever comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Any;

/// Whom a receive listens to: a rank, or [`Any`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Source(Option<usize>);

/// Which tag a receive takes: a number, or [`Any`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tag(Option<u32>);

macro_rules! wildcard {
    ($($name:ident($number:ty)),*) => {$(
        impl From<$number> for $name {
            fn from(number: $number) -> Self {
                Self(Some(number))
            }
        }

        impl From<Any> for $name {
            fn from(_: Any) -> Self {
                Self(None)
            }
        }
    )*};
}

wildcard!(Source(usize), Tag(u32));

/// What a receive got, or a probe found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender's rank.
    pub source: usize,
    /// The message's tag.
    pub tag: u32,
    /// The number of elements. An encoded value, and a message that was only probed, count as bytes.
    pub count: usize,
    /// The message's length.
    pub bytes: usize,
    /// The elements' type.
    pub signature: Signature,
}

impl Context {
    fn pattern(&self, from: Source, tag: Tag) -> Result<Pattern, Fault> {
        let from = from.0.map(|rank| self.peer("from", rank).map(|peer| peer as u32)).transpose()?;
        Ok(Pattern { space: self.messages(), from, tag: tag.0 })
    }

    /// Describes a message as elements of `unit` bytes.
    fn status(&self, message: &Matched, unit: usize) -> Status {
        let source = self.groups.addressed.rank_of(message.from).unwrap_or(message.from);
        Status {
            source,
            tag: message.tag,
            count: message.arrival.len / unit,
            bytes: message.arrival.len,
            signature: message.arrival.signature,
        }
    }

    /// Fails if no message that fits the pattern can come any more.
    fn check_possible(&self, state: &State, pattern: &Pattern) -> Result<(), Cause> {
        let private = self.life == Life::Private;
        state.actor.check_running(private)?;
        state.actor.check_revoked(self.id)?;
        match pattern.from {
            Some(peer) => state.actor.check_sending(peer as usize, private),
            // A message to itself may be on its way.
            None if state.node.peers.has_own_news() => Ok(()),
            None => state.actor.check_any_sending(&self.groups.addressed, private),
        }
    }
}
