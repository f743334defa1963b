//! Communicators, and the calls that are made on them.

mod clock;
mod collective;
mod construct;
mod context;
mod group;
mod inter;
mod p2p;
mod persistent;
mod recovery;
mod topology;

use std::{fmt, ops::Deref, sync::Arc};

pub use clock::Clock;
pub(crate) use collective::{Engine, Workspace};
pub(crate) use context::Context;
pub use group::Group;
pub use inter::{InterComm, Root};
pub use p2p::{Any, Incoming, Mailbox, Message, Outgoing, Recv, Source, Status, Tag};
pub use persistent::Persistent;
use rankwise_collectives::{Forced, Kind};
pub use recovery::Agreement;
pub use topology::{Cartesian, Edges, Graph, Grid, Topology, balanced_dims};

use crate::{Layer, Result, actor::short, start::Session};

/// A group of ranks that exchange messages, apart from those of any other communicator.
///
/// Collectives take `&mut self`, and `Comm` is not `Clone`, so that two tasks cannot call them in a
/// different order on each rank. Give each task its own [`channel`](Self::channel). Sends and
/// receives are methods of the [`Mailbox`] that it derefs to, and work from any task.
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
/// that communicator fail with [`Cancelled`](crate::Cause::Cancelled). One that was [started](crate::Operation::start)
/// runs to its end whatever becomes of its request.
///
/// ## Errors
///
/// - [`Invalid`](crate::Cause::Invalid): an argument is wrong here. Ranks that wait for this one get
///   [`Refused`](crate::Cause::Refused), and the communicator stays usable.
/// - [`Mismatch`](crate::Cause::Mismatch): ranks disagree on the operation, root, operator, type or length.
/// - [`Cancelled`](crate::Cause::Cancelled): a rank dropped this collective or an earlier one.
/// - [`PeerLeft`](crate::Cause::PeerLeft), [`PeerLost`](crate::Cause::PeerLost): a rank is gone.
pub struct Comm {
    mailbox: Mailbox,
}

impl Comm {
    pub(crate) fn world(session: Arc<Session>, ranks: usize, forced: Forced) -> Self {
        let context = Arc::new(Context::world(session.rank.clone(), ranks, forced));
        Self { mailbox: Mailbox { context, session: Some(session) } }
    }

    /// The settings of calls from now on. Those in flight keep theirs.
    pub(crate) fn context_mut(&mut self) -> &mut Context {
        Arc::make_mut(&mut self.mailbox.context)
    }

    /// Sets the name that errors and logs on this rank call this communicator by.
    ///
    /// ```
    /// # rankwise::doctest(1, async |mut world| {
    /// world.set_name("everyone");
    /// assert_eq!(world.name(), "everyone");
    /// # Ok(()) });
    /// ```
    pub fn set_name(&mut self, name: &str) {
        let context = self.context_mut();
        context.name = short(name).into();
        context.host.lock().actor.rename_comm(context.id, &context.name);
    }

    /// Wraps this communicator's collectives in a layer, outside those that it has. Communicators
    /// that are made from it have none. See [`Layer`] for an example.
    pub fn add_layer(&mut self, layer: impl Layer) {
        self.context_mut().layers.push(Arc::new(layer));
    }

    /// Uses the algorithm called `name` for every `operation` that it can serve, here and on
    /// communicators that are made from this one. All ranks must do the same.
    ///
    /// ```
    /// # use rankwise::{Kind, op::Sum};
    /// # rankwise::doctest(3, async |mut world| {
    /// world.force(Kind::Allreduce, "binomial")?;
    /// assert_eq!(world.allreduce(1, Sum).await?, 3);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::Cause::Invalid), with the names that there are, if this is not one.
    pub fn force(&mut self, operation: Kind, name: &str) -> Result<()> {
        let context = self.context_mut();
        context.forced.set(operation, name).map_err(|fault| context.error("force", fault))
    }

    /// The algorithm of the latest collective to end here, which tells whether a forced one could serve.
    /// `None` if that call ran none, or if 256 calls have ended on this rank since.
    ///
    /// ```
    /// # rankwise::doctest(3, async |mut world| {
    /// world.force(rankwise::Kind::Barrier, "dissemination")?;
    /// world.barrier().await?;
    /// assert_eq!(world.last_algorithm(), Some("dissemination"));
    /// # Ok(()) });
    /// ```
    pub fn last_algorithm(&self) -> Option<&'static str> {
        self.context.host.lock().actor.last_algorithm(self.context.id)
    }

    /// Ends this rank's part in the job, on all of its communicators. It waits for this rank's
    /// started operations, and then for every other rank to shut down.
    ///
    /// [`run`](crate::run) does this by itself. After [`init`](crate::init), dropping the last
    /// communicator instead blocks until all that was sent has arrived, and reports nothing.
    ///
    /// ```
    /// # rankwise::doctest(2, async |world| {
    /// world.shutdown().await
    /// # });
    /// ```
    ///
    /// # Errors
    ///
    /// That of a started operation whose request was dropped, or [`PeerLost`](crate::Cause::PeerLost) if another rank
    /// has failed, so that messages to it may not have arrived.
    pub async fn shutdown(self) -> Result<()> {
        self.end(true).await
    }

    /// Like [`shutdown`](Self::shutdown), but it waits only until the other ranks have all that this one sent.
    /// They go on without it after a [`regroup`](Self::regroup), which has an example.
    ///
    /// # Errors
    ///
    /// As for [`shutdown`](Self::shutdown).
    pub async fn leave(self) -> Result<()> {
        self.end(false).await
    }

    async fn end(self, patient: bool) -> Result<()> {
        self.session("shutdown")?.shutdown(patient).await
    }
}

impl Deref for Comm {
    type Target = Mailbox;

    fn deref(&self) -> &Mailbox {
        &self.mailbox
    }
}

impl Drop for Comm {
    fn drop(&mut self) {
        self.context.host.lock().actor.close_comm(self.context.id);
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.mailbox.fmt(f)
    }
}
