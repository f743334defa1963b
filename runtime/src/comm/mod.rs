//! Communicators, and the calls that are made on them.

mod call;
mod collectives;
mod group;
mod port;
mod recv;
mod reductions;
mod send;

use std::{fmt, sync::Arc};

pub(crate) use call::Workspace;
pub(crate) use group::Group;
use rankwise_collectives::{Fault, Forced, Map};
pub use recv::{Any, Recv, Source, Status, Tag};
use ring::digest;

use crate::{
    Cause, Error, Result,
    actor::{CommId, Space, short},
    driver::Rank,
    start::Session,
};

/// A group of ranks that exchange messages, apart from those of any other communicator.
///
/// Collectives take `&mut self`, and `Comm` is not `Clone`, so that two tasks cannot call them in a
/// different order on each rank. Give each task its own [`channel`](Self::channel). Sends and
/// receives take `&self`, from any task.
///
/// # Collectives
///
/// All ranks must make the same collective calls in the same order. A call takes its place in that
/// order when it is made, not when it is first polled, and any number may be in flight. The
/// [`buffer`](crate::buffer) module lists what they take as `data`.
///
/// ## Cancel safety
///
/// Dropping a collective before its end leaves the ranks out of step, so it and all later ones on
/// that communicator fail with [`Cause::Cancelled`]. One that was [started](crate::Operation::start)
/// runs to its end whatever becomes of its request.
///
/// ## Errors
///
/// - [`Cause::Invalid`]: an argument is wrong here. Ranks that wait for this one get
///   [`Cause::Refused`], and the communicator stays usable.
/// - [`Cause::Mismatch`]: ranks disagree on the operation, root, operator, type or length.
/// - [`Cause::Cancelled`]: a rank dropped this collective or an earlier one.
/// - [`Cause::PeerLeft`], [`Cause::PeerLost`]: a rank is gone.
pub struct Comm {
    context: Arc<Context>,
    session: Arc<Session>,
}

/// What a communicator's operations need, for as long as any of them lasts.
#[derive(Clone)]
pub(crate) struct Context {
    pub host: Arc<Rank>,
    id: CommId,
    name: Arc<str>,
    group: Arc<Group>,
    rank: usize,
    map: Arc<Map>,
    forced: Forced,
}

impl Context {
    fn error(&self, operation: &'static str, cause: impl Into<Cause>) -> Error {
        Error::new(self.host.me, operation, cause)
    }

    /// The peer behind argument `name`.
    fn peer(&self, name: &str, rank: usize) -> Result<usize, Fault> {
        Fault::check_rank(name, rank, self.group.len()).map(|()| self.group.peer(rank))
    }

    fn messages(&self) -> Space {
        Space { comm: self.id, call: None }
    }
}

impl Comm {
    pub(crate) fn world(session: Arc<Session>, ranks: usize) -> Self {
        let host = session.rank.clone();
        let (group, map) = (Arc::new(Group::all(ranks)), Arc::new(Map::NEAR));
        host.lock().actor.open_comm(0, "world", group.clone());
        let context = Context {
            rank: host.me,
            host,
            id: 0,
            name: "world".into(),
            group,
            map,
            forced: Forced::default(),
        };
        Self { context: Arc::new(context), session }
    }

    pub(crate) fn set_map(&mut self, map: Map) {
        Arc::make_mut(&mut self.context).map = Arc::new(map);
    }

    /// This rank's number, from 0 to [`size`](Self::size) - 1.
    pub fn rank(&self) -> usize {
        self.context.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.context.group.len()
    }

    /// The name that errors call this communicator by.
    pub fn name(&self) -> &str {
        &self.context.name
    }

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
    /// [`Cause::Invalid`] if this rank has that channel open already. Once that is dropped, it can
    /// be opened again, and goes on where it was.
    pub fn channel(&self, name: &str) -> Result<Self> {
        self.child(b'c', name.as_bytes(), format!("{}/{name}", self.name())).ok_or_else(|| {
            let problem = format!("is {:?}, which is open already on this rank", short(name));
            self.context.error("channel", Fault::argument("name", problem))
        })
    }

    /// Opens the communicator whose id derives from this one's, `kind` and `key`.
    pub(crate) fn child(&self, kind: u8, key: &[u8], name: String) -> Option<Self> {
        let hash =
            digest::digest(&digest::SHA256, &[&self.context.id.to_le_bytes()[..], &[kind], key].concat());
        let id = CommId::from_le_bytes(*hash.as_ref().first_chunk().expect("a hash has eight bytes"));
        let context = Context { id, name: name.into(), ..(*self.context).clone() };
        let opened = context.host.lock().actor.open_comm(id, &context.name, context.group.clone());
        opened.then(|| Self { context: Arc::new(context), session: self.session.clone() })
    }

    /// Ends this rank's part in the job, on all of its communicators. It waits for this rank's
    /// started operations, and then for every other rank to shut down.
    ///
    /// [`run`](crate::run) does this by itself. After [`init`](crate::init), dropping the last
    /// communicator instead blocks until all that was sent has arrived, and reports nothing.
    ///
    /// # Errors
    ///
    /// That of a started operation whose request was dropped, or [`Cause::PeerLost`] if another rank
    /// has failed, so that messages to it may not have arrived.
    pub async fn shutdown(self) -> Result<()> {
        self.session.shutdown().await
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        self.context.host.lock().actor.close_comm(self.context.id);
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Comm({:?}, rank {} of {})", self.name(), self.rank(), self.size())
    }
}
