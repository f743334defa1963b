//! The collective algorithms of `rankwise`, with the layouts and
//! operators that they work on. Programs use that crate instead of this one.
//!
//! Nothing here touches a socket or a clock. An algorithm writes a plan of
//! sends, receives and folds, and a [`Collective`] carries it out over an [`Exchange`]: the real
//! one of a rank, or the simulated one in [`model`].

pub mod algorithms;
mod collective;
mod contract;
pub mod element;
mod exchange;
mod fault;
pub mod layout;
mod map;
pub mod model;
pub mod op;
mod partners;
mod precedent;
mod roles;
mod schedule;
mod select;
mod split;

pub use collective::{Buffers, Call, Collective, Context};
pub use contract::{Contract, Kind};
pub use exchange::{Arrival, Exchange, Handle, Outgoing};
pub use fault::Fault;
pub use map::{Cost, Location, Map};
pub use partners::Partners;
pub use schedule::Progress;
pub use select::Forced;
pub use split::Split;
