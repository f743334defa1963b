//! What a traced rank writes down. Only the `rankwise` command of the same version reads it.

use serde::{Deserialize, Serialize};

/// One event. `at` is in nanoseconds since the journal's origin.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the variants explain their fields")]
pub enum Record<'a> {
    /// The first. `origin` is on the host's wall clock.
    Opened { version: &'a str, rank: usize, host: &'a str, origin: u64 },
    /// What to add to that clock for rank 0's, and by how much that may be wrong.
    Offset { at: u64, offset: i64, error: u64 },
    /// What calls have in common, numbered from 0. All ranks have the same `key` for a communicator.
    Place { operation: &'a str, file: &'a str, line: u32, communicator: &'a str, key: u64 },
    /// An operation is made, numbered from 1.
    Called { at: u64, place: u32, subject: Subject },
    /// It is first polled, for this request, or else awaited.
    Started { at: u64, call: u32, request: u32 },
    /// The bytes are those of its payloads, and the messages those that it has sent.
    Ended {
        at: u64,
        call: u32,
        algorithm: &'a str,
        sent: usize,
        received: usize,
        messages: u32,
        failure: Option<&'a str>,
    },
    /// `start` has returned this request.
    Handed { at: u64, request: u32 },
    /// The program begins to wait for it.
    Awaited { at: u64, request: u32 },
    /// A span of the user's is first entered.
    Entered { at: u64, span: u64, name: &'a str, fields: &'a str },
    /// It is closed, and was last left at that time.
    Left { at: u64, span: u64 },
    /// The last, if there is no room for more.
    Full { at: u64 },
}

/// What tells a call from the others of its place.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Subject {
    /// A collective's number.
    Number(u64),
    /// A message's peer in the world and its tag, where they are given.
    Message(Option<u32>, Option<u32>),
}
