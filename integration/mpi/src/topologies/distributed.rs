//! Graphs of which each rank knows only its own edges.

use rankwise::Parts;

use super::{Shape, read_ranks, write_some};
use crate::{communicators::Core, info::Info, prelude::*};

/// Neighbours with their edges' weights.
pub struct Edges {
    pub(super) sources: Vec<(usize, usize)>,
    pub(super) destinations: Vec<(usize, usize)>,
    is_weighted: bool,
}

fn read_edges(
    ranks: Array<i32>,
    weights: Array<i32>,
    len: usize,
    comm: &Communicator,
) -> Result<Vec<(usize, usize)>> {
    let weights = match weights.is(UNWEIGHTED) {
        true => vec![1; len],
        false => {
            weights.read(len)?.map(|weight| natural(weight, ERR_ARG, weights.name)).collect::<Result<_>>()?
        }
    };
    Ok(read_ranks(ranks, len, comm.size())?.into_iter().zip(weights).collect())
}

fn publish(comm: &Communicator, edges: Edges, new: &Cell<Handle>) -> Result {
    let ranks = |edges: &[(usize, usize)]| edges.iter().map(|&(rank, _)| rank).collect::<Vec<_>>();
    let graph = comm.collectively(|core| {
        Ok(core.intra()?.graph(&ranks(&edges.destinations), Some(&ranks(&edges.sources))))
    })?;
    new.set(comm.child(Some(Core::Graph(graph)), Some(Shape::Distributed(edges).into())));
    Ok(())
}

fn with_edges(comm: Handle, work: impl FnOnce(&Edges) -> Result) -> Result {
    match Communicator::get(comm)?.shape()? {
        Shape::Distributed(edges) => work(edges),
        _ => fail!(ERR_TOPOLOGY, "the communicator is no distributed graph"),
    }
}

pub fn dist_graph_create_adjacent(
    comm: Handle,
    indegree: i32,
    sources: Array<i32>,
    source_weights: Array<i32>,
    outdegree: i32,
    destinations: Array<i32>,
    weights: Array<i32>,
    info: Handle,
    _: bool,
    new: &Cell<Handle>,
) -> Result {
    let (comm, _) = (Communicator::get(comm)?, Info::hints(info)?);
    let sources = read_edges(sources, source_weights, natural(indegree, ERR_ARG, "indegree")?, &comm)?;
    let destinations = read_edges(destinations, weights, natural(outdegree, ERR_ARG, "outdegree")?, &comm)?;
    publish(
        &comm,
        Edges {
            sources,
            destinations,
            is_weighted: !(weights.is(UNWEIGHTED) && source_weights.is(UNWEIGHTED)),
        },
        new,
    )
}

pub fn dist_graph_create(
    comm: Handle,
    n: i32,
    sources: Array<i32>,
    degrees: Array<i32>,
    destinations: Array<i32>,
    weights: Array<i32>,
    info: Handle,
    _: bool,
    new: &Cell<Handle>,
) -> Result {
    let (comm, _, n) = (Communicator::get(comm)?, Info::hints(info)?, natural(n, ERR_ARG, "n")?);
    let mut origins = Vec::new();
    for (source, degree) in read_ranks(sources, n, comm.size())?.into_iter().zip(degrees.read(n)?) {
        origins.extend(std::iter::repeat_n(source, natural(degree, ERR_ARG, "degrees")?));
    }
    // Each edge goes to both its ends, as: whether it leaves there, the other end, the weight.
    let mut told = vec![Vec::new(); comm.size()];
    for ((to, weight), from) in
        read_edges(destinations, weights, origins.len(), &comm)?.into_iter().zip(origins)
    {
        told[from].push([1, to, weight]);
        told[to].push([0, from, weight]);
    }
    let parts = Parts::new(told.concat(), told.iter().map(Vec::len));
    let heard = comm.collectively(|core| Ok(core.intra()?.alltoallv(parts)))?.into_vec();
    let side =
        |leaves| heard.iter().filter(|edge| edge[0] == leaves).map(|edge| (edge[1], edge[2])).collect();
    publish(
        &comm,
        Edges { sources: side(0), destinations: side(1), is_weighted: !weights.is(UNWEIGHTED) },
        new,
    )
}

pub fn dist_graph_neighbors_count(
    comm: Handle,
    indegree: &Cell<i32>,
    outdegree: &Cell<i32>,
    is_weighted: &Cell<i32>,
) -> Result {
    with_edges(comm, |edges| {
        indegree.set(edges.sources.len() as i32);
        outdegree.set(edges.destinations.len() as i32);
        is_weighted.set(edges.is_weighted.into());
        Ok(())
    })
}

pub fn dist_graph_neighbors(
    comm: Handle,
    most_sources: i32,
    sources: Array<i32>,
    source_weights: Array<i32>,
    most_destinations: i32,
    destinations: Array<i32>,
    weights: Array<i32>,
) -> Result {
    with_edges(comm, |edges| {
        let sides = [
            (&edges.sources, most_sources, sources, source_weights),
            (&edges.destinations, most_destinations, destinations, weights),
        ];
        for (side, room, ranks, weights) in sides {
            write_some(ranks, room, side.iter().map(|&(rank, _)| rank))?;
            if edges.is_weighted && !weights.is(UNWEIGHTED) {
                write_some(weights, room, side.iter().map(|&(_, weight)| weight))?;
            }
        }
        Ok(())
    })
}
