//! Communicators whose ranks have neighbours. Ranks keep their order, as the standard allows.

mod distributed;
mod graphs;
mod grids;

pub use distributed::*;
pub use graphs::*;
pub use grids::*;
use rankwise::Comm;

use crate::prelude::*;

pub enum Shape {
    /// The core knows the rest.
    Grid {
        axes: usize,
        has_edges: bool,
    },
    /// Every rank's neighbours, and which rank this is.
    Graph(Vec<Vec<usize>>, usize),
    Distributed(Edges),
}

impl Shape {
    /// How many neighbours this rank receives from and sends to.
    pub fn degrees(&self) -> (usize, usize) {
        match self {
            Self::Grid { axes, .. } => (2 * axes, 2 * axes),
            Self::Graph(neighbors, rank) => (neighbors[*rank].len(), neighbors[*rank].len()),
            Self::Distributed(edges) => (edges.sources.len(), edges.destinations.len()),
        }
    }
}

impl Communicator {
    pub fn shape(&self) -> Result<&Shape> {
        self.shape.as_deref().ok_or_else(|| error!(ERR_TOPOLOGY, "the communicator has no topology"))
    }

    /// Checks that a topology of `ranks` fits, and gives this rank's place in it.
    fn place_among(&self, ranks: usize) -> Result<i32> {
        ensure!(
            ranks <= self.size(),
            ERR_ARG,
            "the topology has {ranks} ranks, but the communicator {}",
            self.size()
        );
        Ok(if self.rank() < ranks { self.rank() as i32 } else { UNDEFINED })
    }

    fn first_ranks(&self, ranks: usize) -> Result<Option<Comm>> {
        self.place_among(ranks)?;
        Ok(self.core.lock().intra()?.create(&self.group().include(0..ranks)?)?)
    }
}

/// Writes as many of `values` as there is `room` for.
fn write_some(array: Array<i32>, room: i32, values: impl IntoIterator<Item = usize>) -> Result {
    let values = values.into_iter().take(natural(room, ERR_ARG, "the array's length")?);
    array.write(values.map(|value| value as i32).collect::<Vec<_>>())
}

fn read_ranks(array: Array<i32>, len: usize, ranks: usize) -> Result<Vec<usize>> {
    array.read(len)?.map(|rank| below(rank, ranks, ERR_RANK, array.name)).collect()
}

pub fn topo_test(comm: Handle, kind: &Cell<i32>) -> Result {
    kind.set(match Communicator::get(comm)?.shape.as_deref() {
        Some(Shape::Grid { .. }) => CART,
        Some(Shape::Graph(..)) => GRAPH,
        Some(Shape::Distributed(_)) => DIST_GRAPH,
        None => UNDEFINED,
    });
    Ok(())
}

/// The lengths of a call's arrays of datatypes, which the Fortran library must convert.
#[derive(Default)]
#[repr(C)]
struct Partners {
    peers: i32,
    indegree: i32,
    outdegree: i32,
}

#[allow(unsafe_code, reason = "the name is ours")]
#[unsafe(no_mangle)]
extern "C" fn rankwise_fortran_partners(comm: i32) -> Partners {
    Communicator::get(comm.into()).map_or(Partners::default(), |comm| {
        let (sources, destinations) = comm.shape.as_deref().map_or((0, 0), Shape::degrees);
        Partners { peers: comm.peers() as i32, indegree: sources as i32, outdegree: destinations as i32 }
    })
}
