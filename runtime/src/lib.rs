//! Message passing for async Rust: MPI's model, as futures, over encrypted QUIC.
//!
//! ```
//! use rankwise::{Comm, Result, op::Sum};
//!
//! #[tokio::main]
//! async fn main() -> Result<()> {
//!     // Under a launcher this process is one rank. Started by itself, it runs four.
//!     rankwise::run(4, rank).await?;
//!     Ok(())
//! }
//!
//! async fn rank(mut world: Comm) -> Result<()> {
//!     let all = (world.rank() == 0).then(|| (1..=100).collect::<Vec<u64>>());
//!     let mine = world.scatter(0, all).await?;
//!     let total = world.allreduce(mine.iter().sum::<u64>(), Sum).start();
//!     // The sum travels while this thread does something else.
//!     assert_eq!(total.await?, 5050);
//!     Ok(())
//! }
//! ```
//!
//! [`Comm`] has the operations, and [`buffer`] says what they take. Each gives an [`Operation`],
//! which is a future, and which can also be started in the background or in a [`scope`].

mod actor;
pub mod buffer;
mod comm;
mod driver;
mod error;
pub mod foreign;
mod layer;
mod request;
mod settings;
mod start;
mod trace;

pub use buffer::{Laid, Mixed, Parts, Ragged, Serde};
pub use comm::{
    Agreement, Any, Cartesian, Clock, Comm, Edges, Graph, Grid, Group, Incoming, InterComm, Mailbox, Message,
    Outgoing, Persistent, Recv, Root, Source, Status, Tag, Topology, balanced_dims,
};
pub use error::{Cause, Error, Result};
pub use layer::{Call, Layer, Log};
pub use rankwise_collectives::{
    Fault, Kind, Location,
    element::{Element, Raw, Signature},
    layout::Layout,
    op,
};
/// ```
/// use rankwise::Element;
///
/// #[derive(Debug, Clone, Copy, PartialEq, Element)]
/// struct Hit { channel: u8, energy: f64, saturated: bool }
///
/// # rankwise::doctest(2, async |mut world| {
/// let hit = Hit { channel: 3, energy: 0.5, saturated: true };
/// assert_eq!(world.allgather(hit).await?, [hit; 2]);
/// # Ok(()) });
/// ```
pub use rankwise_derive::Element;
pub use rankwise_net::{Error as NetError, Link, PathInfo, PathKind, Ports, Secret, Ticket, io::Reach};
pub use request::{Operation, Request, Scope, Work, block_on, scope};
pub use settings::{Progress, Settings, Transport};
pub use start::{Lobby, Service, host, init, join, run, service};

/// What this crate's macros and the `rankwise` command need.
#[doc(hidden)]
pub mod __private {
    pub use rankwise_collectives::{
        Split,
        layout::{View, ViewMut},
        struct_element,
    };

    #[cfg(feature = "fuzzing")]
    pub use crate::actor::fuzz;
    #[cfg(target_os = "linux")]
    pub use crate::driver::status::{STATUS_SOCKET, is_own_user};
    pub use crate::{
        settings::parse_seconds,
        start::split_address,
        trace::{Record, Subject, read_journal},
    };
}

/// Runs an example from the documentation on each of `ranks` ranks.
#[doc(hidden)]
pub fn doctest(ranks: usize, rank: impl AsyncFn(Comm) -> Result<()> + Send + Sync + Copy + 'static) {
    let limit = std::time::Duration::from_secs(60);
    let job = async {
        tokio::time::timeout(limit, run(ranks, move |world| async move { rank(world).await })).await
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().expect("a runtime");
    runtime.block_on(job).expect("the example ends in time").expect("the example succeeds");
}
