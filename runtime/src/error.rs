//! What can go wrong, and where.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use rankwise_collectives::Fault;
use serde::{Deserialize, Serialize};

use crate::buffer::Returned;

/// The result of anything that rankwise does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure: on which rank, in which operation, and why.
///
/// Its `Debug` form is its message, so that `main` can return it.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    buffers: Buffers,
    rank: Option<usize>,
    operation: &'static str,
    cause: Cause,
}

/// What the failed operation owned. Clones of an error share it, and it is no part of a comparison.
#[derive(Clone, Default)]
struct Buffers(Arc<Mutex<Vec<Returned>>>);

impl PartialEq for Buffers {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Buffers {}

/// Why an operation failed. Ranks are numbered as in the world, except within a [`Fault`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// An argument is wrong, or does not fit the message that came.
    #[error(transparent)]
    Invalid(#[from] Fault),
    /// Two ranks made different collective calls.
    #[error(
        "collective #{number} on {communicator:?} does not match: rank {} called {}, but rank {} called {}. \
         Check that all ranks make the same calls in the same order",
        .ranks[0], .calls[0], .ranks[1], .calls[1]
    )]
    Mismatch {
        /// The communicator's name.
        communicator: String,
        /// How many collectives came before on that communicator.
        number: u64,
        /// The two ranks.
        ranks: [usize; 2],
        /// What each of them called.
        calls: [String; 2],
    },
    /// A rank dropped a collective before its end, so the ranks are out of step on that communicator.
    #[error(
        "rank {rank} cancelled collective #{number} on {communicator:?}; to time one out, `start` it first"
    )]
    Cancelled {
        /// The communicator's name.
        communicator: String,
        /// How many collectives came before on that communicator.
        number: u64,
        /// The rank that dropped it.
        rank: usize,
    },
    /// Another rank's part of this collective was invalid. The communicator stays usable.
    #[error("the call failed on rank {rank}: {fault}")]
    Refused {
        /// The rank.
        rank: usize,
        /// What was wrong there.
        fault: Fault,
    },
    /// A rank that this operation needs has shut down.
    #[error("rank {rank} has shut down without taking part")]
    PeerLeft {
        /// The rank.
        rank: usize,
    },
    /// A rank that this operation needs has failed or cannot be reached.
    #[error("lost rank {rank}: {reason}")]
    PeerLost {
        /// The rank.
        rank: usize,
        /// What is known of it.
        reason: String,
    },
    /// A rank has revoked the communicator.
    #[error("rank {rank} has revoked {communicator:?}")]
    Revoked {
        /// The communicator's name.
        communicator: String,
        /// The rank.
        rank: usize,
    },
    /// Too few ranks can be reached to rule out that the others go on by themselves.
    #[error("only {reachable} of the {members} ranks that count can be reached, which is no majority")]
    Minority {
        /// Those that took part.
        reachable: usize,
        /// Those that are not known to have exited, or a service's names.
        members: usize,
    },
    /// Ranks wait for each other in [`block_alone`](crate::Mailbox::block_alone), as this text tells.
    #[error("deadlock: none of these ranks can go on{0}")]
    Deadlock(String),
    /// A message is not a value of the type asked for.
    #[error("{0}")]
    Serde(String),
    /// An operator or a layer panicked in the background.
    #[error("it panicked: {0}")]
    Panicked(String),
    /// This rank has shut down.
    #[error("this rank has shut down")]
    ShutDown,
    /// The job could not be formed.
    #[error("{0}")]
    Start(String),
}

impl Error {
    #[cold]
    pub(crate) fn new(
        rank: impl Into<Option<usize>>,
        operation: &'static str,
        cause: impl Into<Cause>,
    ) -> Self {
        Self(Box::new(Details {
            buffers: Buffers::default(),
            rank: rank.into(),
            operation,
            cause: cause.into(),
        }))
    }

    #[cold]
    pub(crate) fn carrying(self, buffers: impl IntoIterator<Item = Option<Returned>>) -> Self {
        self.0.buffers.0.lock().extend(buffers.into_iter().flatten());
        self
    }

    pub(crate) fn start(cause: impl ToString) -> Self {
        Self::new(None, "start", Cause::Start(cause.to_string()))
    }

    /// The rank that got this error, as numbered in the world, if it had become one.
    pub fn rank(&self) -> Option<usize> {
        self.0.rank
    }

    /// The name of the operation that failed.
    pub fn operation(&self) -> &'static str {
        self.0.operation
    }

    /// Why it failed.
    pub fn cause(&self) -> &Cause {
        &self.0.cause
    }

    /// Takes back a buffer of type `B` that the failed operation owned: a `Vec`, a boxed slice, a
    /// [`Ragged`](crate::Ragged) or an `ndarray` array, without any `Parts` or `Laid` around it. An input comes before
    /// an output. One that was to be written may hold any part of the result.
    ///
    /// ```
    /// # rankwise::doctest(2, async |mut world| {
    /// world.revoke();
    /// let error = world.allreduce(vec![1u8; 1000], rankwise::op::Sum).start().await.unwrap_err();
    /// assert_eq!(error.take_buffer::<Vec<u8>>().unwrap().len(), 1000);
    /// # Ok(()) });
    /// ```
    pub fn take_buffer<B: 'static>(&self) -> Option<B> {
        let mut buffers = self.0.buffers.0.lock();
        let at = buffers.iter().position(|buffer| buffer.is::<B>())?;
        buffers.remove(at).downcast().ok().map(|buffer| *buffer)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::new(None, "a call", fault)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { rank, operation, cause, .. } = &*self.0;
        match rank {
            Some(rank) => write!(f, "{operation} failed on rank {rank}: {cause}"),
            None => write!(f, "{operation} failed: {cause}"),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// The message of a panic.
pub(crate) fn panic_message(payload: &(dyn std::any::Any + Send)) -> &str {
    let literal = payload.downcast_ref::<&str>().copied();
    literal.or_else(|| payload.downcast_ref::<String>().map(String::as_str)).unwrap_or("no message")
}
