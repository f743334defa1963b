//! Frames and bulk streams over one QUIC connection. No I/O, and no clock.
//!
//! Each side's first stream carries its frames, each behind a 16-bit length. Every other stream is
//! a bulk stream, and starts with its 64-bit number. Data waits here, not in quinn, until the
//! congestion controller lets it go: so quinn is never blocked, and frames and acknowledgements
//! never queue behind bulk.

pub(crate) mod config;
mod congestion;
mod connection;
mod inbox;
mod outbox;

pub(crate) use congestion::Uplink;
pub use congestion::{Assumption, Estimate, PathState};
pub(crate) use connection::Connection;
pub(crate) use outbox::Outbox;

const FRAME_HEADER: usize = size_of::<u16>();
const BULK_HEADER: usize = size_of::<u64>();
