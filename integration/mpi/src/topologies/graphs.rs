//! Graphs that every rank knows whole.

use super::{Shape, read_ranks, write_some};
use crate::{communicators::Core, environment::block, prelude::*};

fn with_graph(comm: Handle, work: impl FnOnce(&[Vec<usize>]) -> Result) -> Result {
    match Communicator::get(comm)?.shape()? {
        Shape::Graph(neighbors, _) => work(neighbors),
        _ => fail!(ERR_TOPOLOGY, "the communicator is not from MPI_Graph_create"),
    }
}

fn read_graph(nodes: usize, ends: Array<i32>, edges: Array<i32>) -> Result<Vec<Vec<usize>>> {
    let ends: Vec<_> = [0].into_iter().chain(ends.read(nodes)?).collect();
    ensure!(ends.is_sorted(), ERR_ARG, "`index` has an entry that is negative, or less than the one before");
    let edges = read_ranks(edges, ends[nodes] as usize, nodes)?;
    Ok(ends.windows(2).map(|ends| edges[ends[0] as usize..ends[1] as usize].to_vec()).collect())
}

pub fn graph_create(
    comm: Handle,
    nodes: i32,
    ends: Array<i32>,
    edges: Array<i32>,
    _: bool,
    new: &Cell<Handle>,
) -> Result {
    let (comm, neighbors) =
        (Communicator::get(comm)?, read_graph(natural(nodes, ERR_ARG, "nnodes")?, ends, edges)?);
    let rank = comm.rank();
    let graph = comm.first_ranks(neighbors.len())?.map(|mut members| {
        // Neighbour collectives need edges that go both ways, but other uses of a graph do not.
        let leads_here = |from: usize| neighbors[from].iter().filter(|&&to| to == rank).map(move |_| from);
        let mut own = neighbors[rank].clone();
        own.sort_unstable();
        let is_mutual = (0..neighbors.len()).flat_map(leads_here).eq(own);
        Ok::<_, Error>(Core::Graph(block(
            members.graph(&neighbors[rank], is_mutual.then_some(&neighbors[rank])),
        )??))
    });
    new.set(comm.child(graph.transpose()?, Some(Shape::Graph(neighbors, rank).into())));
    Ok(())
}

pub fn graph_map(comm: Handle, nodes: i32, _: Array<i32>, _: Array<i32>, rank: &Cell<i32>) -> Result {
    Communicator::get(comm)?.place_among(natural(nodes, ERR_ARG, "nnodes")?).map(|place| rank.set(place))
}

pub fn graphdims_get(comm: Handle, nodes: &Cell<i32>, edges: &Cell<i32>) -> Result {
    with_graph(comm, |neighbors| {
        nodes.set(neighbors.len() as i32);
        edges.set(neighbors.iter().flatten().count() as i32);
        Ok(())
    })
}

pub fn graph_get(
    comm: Handle,
    most_ends: i32,
    most_edges: i32,
    ends: Array<i32>,
    edges: Array<i32>,
) -> Result {
    with_graph(comm, |neighbors| {
        let running = neighbors.iter().scan(0, |end, own| {
            *end += own.len();
            Some(*end)
        });
        write_some(ends, most_ends, running)?;
        write_some(edges, most_edges, neighbors.concat())
    })
}

pub fn graph_neighbors_count(comm: Handle, rank: i32, count: &Cell<i32>) -> Result {
    with_graph(comm, |all| {
        below(rank, all.len(), ERR_RANK, "rank").map(|rank| count.set(all[rank].len() as i32))
    })
}

pub fn graph_neighbors(comm: Handle, rank: i32, room: i32, neighbors: Array<i32>) -> Result {
    with_graph(comm, |all| {
        write_some(neighbors, room, all[below(rank, all.len(), ERR_RANK, "rank")?].clone())
    })
}
