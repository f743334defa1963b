//! What all ranks must agree on in one collective call.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Fault, algorithms, element::Signature, op::Traits};

macro_rules! kinds {
    ($($variant:ident $name:literal),*) => {
        /// A collective operation.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum Kind {
            $(#[doc = concat!("`", $name, "`")] $variant),*
        }

        impl Kind {
            /// Every operation.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name of the operation's method.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),*
                }
            }
        }
    };
}

kinds! {
    Barrier "barrier", Broadcast "broadcast", Scatter "scatter", Gather "gather", Gatherv "gatherv",
    Allgather "allgather", Allgatherv "allgatherv", Alltoall "alltoall", Alltoallv "alltoallv",
    Alltoallw "alltoallw", Reduce "reduce", Allreduce "allreduce", ReduceScatter "reduce_scatter",
    Scan "scan", Exscan "exscan", NeighborAllgather "neighbor_allgather",
    NeighborAllgatherv "neighbor_allgatherv", NeighborAlltoall "neighbor_alltoall",
    NeighborAlltoallv "neighbor_alltoallv", NeighborAlltoallw "neighbor_alltoallw",
    Construct "construct", Custom "custom"
}

impl Kind {
    /// Whether the root alone may know the size, and so chooses the algorithm.
    pub(crate) fn root_chooses(self) -> bool {
        matches!(self, Self::Broadcast | Self::Scatter)
    }

    /// Whether it is a v or w form.
    pub(crate) fn varies(self) -> bool {
        self.name().ends_with(['v', 'w'])
    }

    /// Whether a sender gives each receiver its own part.
    pub(crate) fn deals(self) -> bool {
        use Kind::*;
        matches!(self, Scatter | ReduceScatter | Alltoall | Alltoallv | Alltoallw)
            || matches!(self, NeighborAlltoall | NeighborAlltoallv | NeighborAlltoallw)
    }

    /// The names of the algorithms that can be forced on it.
    pub fn algorithms(self) -> impl Iterator<Item = &'static str> {
        algorithms::of(self).iter().map(|algorithm| algorithm.name)
    }

    /// Whether it runs along a topology's edges.
    pub fn is_among_neighbors(self) -> bool {
        use Kind::*;
        matches!(
            self,
            NeighborAllgather | NeighborAllgatherv | NeighborAlltoall | NeighborAlltoallv | NeighborAlltoallw
        )
    }
}

impl std::str::FromStr for Kind {
    type Err = Fault;

    fn from_str(name: &str) -> Result<Self, Fault> {
        let known = Self::ALL.iter().copied().find(|kind| kind.name() == name);
        known.ok_or_else(|| Fault::argument("operation", format!("is {name:?}, which is no collective")))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One rank's account of a collective call. It travels in every message of that call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contract {
    pub(crate) kind: Kind,
    pub(crate) root: Option<usize>,
    pub(crate) operator: Option<Traits>,
    pub(crate) signature: Signature,
    /// The size that all ranks share, if the operation has one and this rank knows it.
    pub(crate) bytes: Option<usize>,
    /// The [digest](crate::Split::digest) of the counts that all ranks share.
    pub(crate) counts: u32,
    pub(crate) algorithm: Option<u8>,
    /// The version of the map that the algorithm follows.
    pub(crate) map: u32,
}

impl Contract {
    /// The contract of a call that is made of other calls: `kind` is `Construct` or `Custom`.
    pub fn named(kind: Kind, name: &str) -> Self {
        let operator = Some(Traits::new(name, 0, false));
        Self {
            kind,
            root: None,
            operator,
            signature: Signature::RAW,
            bytes: None,
            counts: 0,
            algorithm: None,
            map: 0,
        }
    }

    /// Whether the two can be parts of one call.
    #[inline]
    pub fn agrees_with(&self, other: &Self) -> bool {
        let sized = self.bytes.is_some() && other.bytes.is_some();
        let unheard = self.kind.root_chooses();
        // Without a shared size, each message's type is checked as it is read.
        let has_data = self.bytes.or(other.bytes).is_some_and(|bytes| bytes > 0);
        (self.kind, self.root, self.map) == (other.kind, other.root, other.map)
            && self.operator == other.operator
            && (!has_data || self.signature.matches(other.signature))
            && ((self.bytes, self.counts) == (other.bytes, other.counts) || (unheard && !sized))
            && (self.algorithm == other.algorithm || self.algorithm.is_none() || other.algorithm.is_none())
    }

    /// The same for ranks that exchange nothing, of which one may know no more than the outline of the call.
    pub fn could_join(&self, other: &Self) -> bool {
        let outline = |contract: &Self| (contract.kind, contract.root, contract.operator);
        let is_vague = self.algorithm.is_none() || other.algorithm.is_none();
        if is_vague { outline(self) == outline(other) } else { self.agrees_with(other) }
    }

    /// The root, if the call has one.
    pub fn root(&self) -> Option<usize> {
        self.root
    }

    /// The name of the algorithm, once that is chosen.
    pub fn algorithm(&self) -> Option<&'static str> {
        algorithms::NAMES.get(usize::from(self.algorithm?)).copied()
    }

    /// Describes this call and one that disagrees with it, with enough detail to tell them apart.
    pub fn contrast(&self, other: &Self) -> [String; 2] {
        let brief = [self.to_string(), other.to_string()];
        if brief[0] != brief[1] {
            return brief;
        }
        [self, other].map(|contract| {
            let operands = contract.operator.map_or(String::new(), |operator| {
                let order = if operator.reorder { "any" } else { "rank" };
                format!(" on {}-byte operands in {order} order", operator.unit)
            });
            format!(
                "{contract}{operands} with algorithm {} on map {}",
                contract.algorithm().unwrap_or("?"),
                contract.map
            )
        })
    }
}

impl fmt::Display for Contract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (Kind::Construct | Kind::Custom, Some(name)) = (self.kind, self.operator) {
            return write!(f, "{name}");
        }
        let data = match self.bytes {
            _ if self.kind == Kind::Barrier => None,
            Some(bytes) => Some(self.signature.amount(bytes)),
            None => Some(format!("any count of {}", self.signature)),
        };
        let arguments = [
            self.root.map(|root| format!("root {root}")),
            data,
            (self.counts != 0).then(|| format!("uneven counts #{:08x}", self.counts)),
            self.operator.map(|operator| operator.to_string()),
        ];
        write!(f, "{}({})", self.kind.name(), arguments.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
