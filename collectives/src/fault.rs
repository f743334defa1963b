//! What can be wrong with a call, apart from the network.

use serde::{Deserialize, Serialize};

use crate::element::Signature;

/// A mistake in a call's arguments, or between what one rank sent and another expects.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// An argument is wrong by itself.
    #[error("argument `{name}` {problem}")]
    Argument {
        /// The argument's name.
        name: String,
        /// What is wrong, with the value given and the value needed.
        problem: String,
    },
    /// A message has another length than the buffer for it.
    #[error(
        "rank {from} sent {}, but argument `data` has room for {}{calls}",
        .signature.amount(*.sent), .signature.amount(*.room)
    )]
    #[non_exhaustive]
    Length {
        /// The sender.
        from: usize,
        /// The message's length in bytes.
        sent: usize,
        /// The buffer's length in bytes.
        room: usize,
        /// The buffer's element type.
        signature: Signature,
        /// In a collective, both calls with their places in the source.
        calls: String,
    },
    /// A message has another element type than the buffer for it.
    #[error("rank {from} sent elements of type {sent}, but argument `data` holds {expected}{calls}")]
    #[non_exhaustive]
    Type {
        /// The sender.
        from: usize,
        /// The message's element type.
        sent: Signature,
        /// The buffer's element type.
        expected: Signature,
        /// In a collective, both calls with their places in the source.
        calls: String,
    },
}

impl Fault {
    /// Says that argument `name` has `problem`, a phrase such as "is 7, but ...".
    #[cold]
    pub fn argument(name: &str, problem: impl Into<String>) -> Self {
        Self::Argument { name: name.into(), problem: problem.into() }
    }

    /// Says that rank `from` has `sent` another number of bytes than there is `room` for.
    #[cold]
    #[doc(hidden)]
    pub fn length(from: usize, sent: usize, room: usize, signature: Signature) -> Self {
        Self::Length { from, sent, room, signature, calls: String::new() }
    }

    /// Checks a size that senders have announced, before a buffer grows to it.
    #[doc(hidden)]
    pub fn check_growth(bytes: usize, limit: usize) -> Result<(), Self> {
        let problem = || {
            format!(
                "would grow to the {bytes} bytes that were sent, but RANKWISE_RECEIVE_LIMIT_MIB allows {limit}"
            )
        };
        if bytes <= limit { Ok(()) } else { Err(Self::argument("data", problem())) }
    }

    /// Checks that argument `name` is one of `ranks` ranks.
    #[doc(hidden)]
    pub fn check_rank(name: &str, rank: usize, ranks: usize) -> Result<(), Self> {
        if rank < ranks {
            return Ok(());
        }
        Err(Self::argument(name, format!("is {rank}, but the communicator has {ranks} ranks")))
    }

    /// Checks that a message of `len` bytes may be read as `expected`.
    #[doc(hidden)]
    pub fn check_type(from: usize, len: usize, sent: Signature, expected: Signature) -> Result<(), Self> {
        if len == 0 || sent.matches(expected) {
            Ok(())
        } else {
            Err(Self::Type { from, sent, expected, calls: String::new() })
        }
    }
}
