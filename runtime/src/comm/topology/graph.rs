//! Ranks joined by any edges.

use rankwise_collectives::{Fault, Partners};

use super::Topology;
use crate::{Comm, Operation, Work};

/// A communicator in which each rank lists the ranks that it sends to and receives from.
///
/// ```
/// # rankwise::doctest(3, async |mut world| {
/// let workers = if world.rank() == 0 { vec![1, 2] } else { vec![0] };
/// let mut star = world.graph(&workers, None).await?;
/// assert_eq!((star.sources(), star.destinations()), (&workers[..], &workers[..]));
/// assert_eq!(star.neighbor_allgather(world.rank()).await?, workers);
/// # Ok(()) });
/// ```
pub type Graph = Topology<Edges>;

/// One rank's edges in a [`Graph`].
#[derive(Debug, Clone)]
pub struct Edges {
    sources: Vec<usize>,
    destinations: Vec<usize>,
}

impl Comm {
    /// Makes a [`Graph`] in which this rank sends to `destinations`. A rank may be listed more than
    /// once. `sources` gives the order of the edges that lead here; without it they are in rank order.
    ///
    /// # Errors
    ///
    /// Those of [every collective](Comm#collectives), like its cancel safety. It is invalid if
    /// `sources` are not the ranks that list this one.
    #[doc(alias = "dist_graph_create_adjacent")]
    #[track_caller]
    pub fn graph(
        &mut self,
        destinations: &[usize],
        sources: Option<&[usize]>,
    ) -> Operation<impl Work<Output = Graph> + use<>> {
        let (destinations, sources) = (destinations.to_vec(), sources.map(<[usize]>::to_vec));
        self.construct_with("graph", move |mut all, parent| async move {
            let invalid = |fault| parent.context.error("graph", fault);
            let mut edges = vec![0; all.size()];
            for &to in &destinations {
                Fault::check_rank("destinations", to, edges.len()).map_err(invalid)?;
                edges[to] += 1;
            }
            let edges = all.alltoall(edges).await?;
            let bytes = edges
                .iter()
                .fold(0, |bytes, &count| size_of::<usize>().saturating_mul(count).saturating_add(bytes));
            Fault::check_growth(bytes, parent.context.host.receive_limit).map_err(invalid)?;
            let edges = edges.into_iter().enumerate();
            let found: Vec<_> = edges.flat_map(|(from, count)| std::iter::repeat_n(from, count)).collect();
            let sources = sources.unwrap_or_else(|| found.clone());
            let mut sorted = sources.clone();
            sorted.sort_unstable();
            if sorted != found {
                return Err(invalid(Fault::argument(
                    "sources",
                    format!("is {sources:?}, but {found:?} send here"),
                )));
            }
            // No rank gets a graph that another has found fault with.
            all.barrier().await?;
            let neighbors = Partners::new(destinations.iter().copied(), sources.iter().copied());
            Ok(Topology::new(
                parent.subset(all.context.id, "graph", all.group()),
                Edges { sources, destinations },
                neighbors,
            ))
        })
    }
}

/// [`Graph`] has an example of each.
impl Graph {
    /// The ranks that this one receives from, in the order of an output's parts.
    pub fn sources(&self) -> &[usize] {
        &self.shape.sources
    }

    /// The ranks that this one sends to, in the order of an input's parts.
    pub fn destinations(&self) -> &[usize] {
        &self.shape.destinations
    }
}
