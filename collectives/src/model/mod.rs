//! Runs collectives on simulated ranks, in virtual time.
//!
//! The plans and the code that carries them out are the real ones. Only the network is a model:
//! each site, and each rank within one, has an uplink and a downlink, with a latency between them.

mod bytes;
mod network;

pub use bytes::ByteBuffers;
use network::Network;

use crate::{Call, Collective, Context, Fault, Forced, Kind, Map, Progress, op::Operator};

/// One collective call, made by all ranks at the same instant.
pub struct Experiment<'a> {
    /// The operation.
    pub kind: Kind,
    /// Its root, if it has one.
    pub root: Option<usize>,
    /// Its operator, if it has one.
    pub operator: Option<&'a dyn Operator>,
    /// The network.
    pub map: &'a Map,
    /// The algorithm to use instead of the cheapest.
    pub forced: Forced,
}

/// What a simulated call took.
#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    /// Seconds until the last rank had its result.
    pub seconds: f64,
    /// The most messages that one rank sent or received.
    pub messages: usize,
    /// Each rank's result, as a range of its output.
    pub results: Vec<std::ops::Range<usize>>,
}

impl Experiment<'_> {
    /// Runs the call with one rank for each of `buffers`.
    ///
    /// # Panics
    ///
    /// If the ranks' contracts differ, a rank waits for ever, or a message is left unread.
    pub fn run(&self, buffers: &mut [ByteBuffers]) -> Result<Outcome, Fault> {
        let ranks = buffers.len();
        let map = std::sync::Arc::new(self.map.clone());
        let context = |rank| Context {
            receive_limit: usize::MAX,
            rank,
            ranks,
            remote: 0,
            is_second: false,
            neighbors: None,
            map: &map,
            forced: &self.forced,
        };
        let mut network = Network::new(ranks, self.map);
        let mut collectives: Vec<_> = (0..ranks).map(|_| Collective::default()).collect();
        let mut ends = vec![None; ranks];
        for (rank, buffers) in buffers.iter_mut().enumerate() {
            collectives[rank].begin(&mut network.port(rank), context(rank), &mut self.call(buffers))?;
        }
        while let Some(rank) = network.next_news() {
            while ends[rank].is_none() {
                let mut call = self.call(&mut buffers[rank]);
                match collectives[rank].turn(&mut network.port(rank), context(rank), &mut call)? {
                    Progress::Done => ends[rank] = Some(network.now()),
                    Progress::Moved => {}
                    Progress::Stuck => break,
                }
            }
        }
        let ended =
            |(rank, end): (usize, Option<f64>)| end.unwrap_or_else(|| panic!("rank {rank} waits for ever"));
        let seconds = ends.into_iter().enumerate().map(ended).fold(0.0, f64::max);
        let results = collectives.iter().map(Collective::result).collect();
        Ok(Outcome { seconds, messages: network.finish(), results })
    }

    fn call<'c>(&'c self, buffers: &'c mut ByteBuffers) -> Call<'c> {
        Call { kind: self.kind, root: self.root, buffers, operator: self.operator }
    }
}
