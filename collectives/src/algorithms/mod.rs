//! Every algorithm, one to a file, each beside its cost.
//!
//! Costs are in terms of `p` ranks, `n` bytes in the largest buffer of a rank, one-way latency `L`
//! and bandwidth `B`. They leave out the time per message, which the functions count too.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod broadcast;
mod clusters;
mod gather;
mod partners;
mod reduce;
mod reduce_scatter;
mod scan;
mod scatter;
mod tree;

use std::sync::Arc;

use crate::{
    Kind, Map, Partners, Split,
    element::Signature,
    schedule::{Place, Plan},
};

/// A way to carry out a collective.
#[derive(Debug, Clone, Copy)]
pub struct Algorithm {
    /// The name to force it by.
    pub name: &'static str,
    /// Its time in seconds, which is infinite for calls that it cannot serve.
    pub cost: fn(&Load, &Map) -> f64,
    pub(crate) plan: fn(&mut Plan, &Task),
    /// Its name's place in [`NAMES`].
    pub(crate) id: u8,
}

/// The names that algorithms have. A contract holds a place in this list.
pub(crate) const NAMES: &[&str] = &[
    "direct",
    "dissemination",
    "binomial",
    "chain",
    "slices",
    "ring",
    "bruck",
    "doubling",
    "sites",
    "site_slices",
    "relayed",
    "star",
];

impl Algorithm {
    const fn new(name: &'static str, cost: fn(&Load, &Map) -> f64, plan: fn(&mut Plan, &Task)) -> Self {
        let mut id = 0;
        while !NAMES[id].eq_ignore_ascii_case(name) {
            id += 1;
        }
        Self { name, cost, plan, id: id as u8 }
    }
}

/// What every rank knows of a call, so that all choose the same algorithm.
#[derive(Debug, Clone, Copy)]
pub struct Load {
    /// The number of ranks.
    pub p: f64,
    /// Bytes in the largest buffer of a rank.
    pub n: f64,
    /// Bytes in the longest of the ranks' parts.
    pub part: f64,
    /// Whether every rank knows the size.
    pub sized: bool,
    /// Whether the ranks' parts have one length.
    pub equal: bool,
    /// Whether operands may combine in any order.
    pub reorder: bool,
}

impl Load {
    pub(crate) fn new(kind: Kind, ranks: usize, shared: Option<(usize, u32)>, task: &Task) -> Self {
        let (p, (bytes, counts)) = (ranks as f64, shared.unwrap_or_default());
        let n = bytes as f64 * if matches!(kind, Kind::Gather | Kind::Allgather) { p } else { 1.0 };
        let part = if counts == 0 { n / p } else { task.sent.longest().max(task.received.longest()) as f64 };
        Self {
            p,
            n,
            part,
            sized: shared.is_some(),
            equal: shared.is_some() && counts == 0,
            reorder: task.reorder,
        }
    }

    /// The height of a binary tree over the ranks.
    fn rounds(&self) -> f64 {
        f64::from((self.p as usize).next_power_of_two().ilog2())
    }

    /// The bytes in all parts but one.
    fn others(&self) -> f64 {
        self.n - self.n / self.p
    }
}

/// A call on one rank, as an algorithm sees it. In place, the input lies within the output or the
/// output within the input.
#[derive(Debug, Clone)]
pub(crate) struct Task {
    pub map: Arc<Map>,
    pub root: usize,
    pub input: Place,
    pub output: Place,
    /// The parts of the input, for operations that send each rank its own.
    pub sent: Split,
    /// The parts of the output, for operations that receive one from each rank.
    pub received: Split,
    /// The output's type, where no contract says that it is the input's.
    pub received_as: Option<Signature>,
    /// The size of an operand.
    pub unit: usize,
    pub reorder: bool,
    /// Whether a scan leaves out the rank's own operand.
    pub exclusive: bool,
    pub partners: Option<Arc<Partners>>,
    /// Whether what the partners send is combined.
    pub folds: bool,
}

impl Task {
    pub fn new(map: Arc<Map>) -> Self {
        let (root, input, output, sent, received, received_as, partners) = Default::default();
        let (unit, reorder, exclusive, folds) = (1, false, false, false);
        Self {
            map,
            root,
            input,
            output,
            sent,
            received,
            received_as,
            unit,
            reorder,
            exclusive,
            partners,
            folds,
        }
    }

    /// `len` bytes, cut into a slice of whole operands for each rank to look after. Slow ranks and
    /// `except` get none, unless there is nobody else.
    fn owned_slices(&self, len: usize, except: Option<usize>) -> Split {
        let ranks = self.map.locations().len();
        let is_worker = |rank: &usize| Some(*rank) != except && !self.map.is_slow(*rank);
        let workers = (0..ranks).filter(is_worker).count();
        let owns = |rank: &usize| if workers == 0 { Some(*rank) != except } else { is_worker(rank) };
        let shares = Split::balanced(len, self.unit, (0..ranks).filter(owns).count());
        let mut lens = shares.lens();
        Split::listed((0..ranks).map(|rank| if owns(&rank) { lens.next().unwrap_or(0) } else { 0 }))
    }

    /// The input, cut into a slice for each of these leaders of sites.
    fn site_slices(&self, leaders: &[usize]) -> Split {
        let map = Arc::new(self.map.subset(leaders.iter().copied()));
        Self { map, ..self.clone() }.owned_slices(self.input.len, None)
    }

    fn partners(&self) -> &Partners {
        self.partners.as_deref().expect("only calls with partners get their algorithms")
    }

    /// The part of the input for `rank`.
    fn part_for(&self, rank: usize) -> Place {
        self.input.slice(self.sent.part(rank))
    }

    /// The part of the output from `rank`.
    fn part_from(&self, rank: usize) -> Place {
        self.output.slice(self.received.part(rank))
    }

    /// The input, cut into a slice of whole operands for each rank.
    fn slices(&self, ranks: usize) -> Split {
        Split::balanced(self.input.len, self.unit, ranks)
    }
}

/// A pipeline fills one such segment at each stage before the next stage starts.
const SEGMENT: f64 = 3000.0;

const UNFIT: f64 = f64::INFINITY;

/// Lists an operation's algorithms. The first of several with one cost is chosen.
macro_rules! listed {
    ($($name:ident),*) => {
        pub(super) const ALL: &[super::Algorithm] =
            &[$(super::Algorithm::new(stringify!($name), $name::cost, $name::plan)),*];
    };
}
use listed;

/// The algorithms for an operation.
pub fn of(kind: Kind) -> &'static [Algorithm] {
    match kind {
        Kind::Barrier => barrier::ALL,
        Kind::Broadcast => broadcast::ALL,
        Kind::Scatter => scatter::ALL,
        Kind::Gather => gather::ALL,
        Kind::Allgather | Kind::Allgatherv => allgather::ALL,
        Kind::Alltoall => alltoall::ALL,
        // No rank knows all the sizes, and the direct form is the one that suits any.
        Kind::Gatherv => gather::ALL.split_at(1).0,
        Kind::Alltoallv | Kind::Alltoallw => alltoall::ALL.split_at(1).0,
        Kind::Reduce => reduce::ALL,
        Kind::Allreduce => allreduce::ALL,
        Kind::ReduceScatter => reduce_scatter::ALL,
        Kind::Scan | Kind::Exscan => scan::ALL,
        Kind::Construct | Kind::Custom => &[],
        _ => partners::ANY,
    }
}

/// Where algorithm `id` gives `me` the part of `from`: the sender, and the number of its message.
pub(crate) fn carrier(id: Option<u8>, map: &Map, me: usize, from: usize) -> (usize, u32) {
    let is_relayed = id.is_some_and(|id| NAMES[usize::from(id)] == "relayed");
    if is_relayed { allgather::relayed::carrier(map, me, from) } else { (from, 0) }
}

/// The algorithms for an operation on an intercommunicator.
pub(crate) fn between_groups(kind: Kind, folds: bool) -> &'static [Algorithm] {
    match kind {
        Kind::Broadcast => partners::BROADCAST,
        Kind::Reduce | Kind::Allreduce if folds => partners::REDUCTION,
        _ => partners::ANY,
    }
}
