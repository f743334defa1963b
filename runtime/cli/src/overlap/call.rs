//! Any collective on two buffers of floats.

use anyhow::{Result, ensure};
use rankwise::{Cartesian, Comm, Kind, Layout, Parts, op::Sum};

pub struct Call {
    pub kind: Kind,
    pub algorithm: &'static str,
    /// A ring, so that it serves the neighbour collectives too.
    comm: Cartesian,
    /// Elements for each rank or neighbour.
    block: usize,
    input: Vec<f32>,
    output: Vec<f32>,
    /// What the library's own choice of algorithm gave, with nothing beside it.
    right: Vec<f32>,
}

impl Call {
    /// Gives `None` if the algorithm cannot serve.
    pub async fn new(
        world: &mut Comm,
        kind: Kind,
        bytes: usize,
        algorithm: Option<&str>,
    ) -> Result<Option<Self>> {
        let parts = if kind.is_among_neighbors() { 2 } else { world.size() };
        let block = if kind == Kind::Barrier { 0 } else { (bytes / 4 / parts).max(1) };
        let input = crate::bench::numbers(world.rank(), block * parts)?;
        let (comm, output) = (world.cartesian(&[0], &[true])?, vec![0.0; input.len()]);
        let mut call = Self { kind, algorithm: "", comm, block, input, output, right: Vec::new() };
        call.beside(|| ())?;
        call.right = std::mem::replace(&mut call.output, vec![0.0; call.input.len()]);
        algorithm.map(|name| call.comm.force(kind, name)).transpose()?;
        call.beside(|| ())?;
        call.check()?;
        call.algorithm = call.comm.last_algorithm().unwrap_or("none");
        let serves = world.broadcast(0, algorithm.is_none_or(|name| name == call.algorithm)).await?;
        Ok(serves.then_some(call))
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.input[..])
    }

    pub fn check(&mut self) -> Result<()> {
        ensure!(self.output == self.right, "{}: wrong result on rank {}", self.kind, self.comm.rank());
        self.output.fill(0.0);
        Ok(())
    }

    /// Starts it, computes, and waits for it.
    pub fn beside<T>(&mut self, compute: impl FnOnce() -> T) -> Result<T> {
        let Self { comm, block, input, output, .. } = self;
        let (block, parts) = (*block, input.len().checked_div(*block).unwrap_or(0));
        let (input, output) = (&mut input[..], &mut output[..]);
        let (counts, layout) = (vec![block; parts], Layout::of::<f32>().repeat(block)?);
        let typed = || (0..parts).map(|part| (4 * block * part, layout.clone()));
        let is_root = comm.rank() == 0;
        rankwise::scope(|scope| {
            macro_rules! start {
                ($operation:expr) => {
                    scope.start($operation.map(drop))
                };
            }
            let request = match self.kind {
                Kind::Barrier => start!(comm.barrier()),
                Kind::Broadcast => start!(comm.broadcast(0, if is_root { input } else { output })),
                Kind::Scatter => start!(comm.scatter(0, (&*input, &mut output[..block]))),
                Kind::Gather => start!(comm.gather(0, (&input[..block], output))),
                Kind::Gatherv => start!(comm.gatherv(0, (&input[..block], Parts::new(output, &counts)))),
                Kind::Allgather => start!(comm.allgather((&input[..block], output))),
                Kind::Allgatherv => start!(comm.allgatherv((&input[..block], Parts::new(output, &counts)))),
                Kind::Alltoall => start!(comm.alltoall((&*input, output))),
                Kind::Alltoallv => {
                    start!(comm.alltoallv((Parts::new(&*input, &counts), Parts::new(output, &counts))))
                }
                Kind::Alltoallw => {
                    start!(comm.alltoallw((Parts::typed(&*input, typed()), Parts::typed(output, typed()))))
                }
                Kind::Reduce => start!(comm.reduce(0, (&*input, output), Sum)),
                Kind::Allreduce => start!(comm.allreduce((&*input, output), Sum)),
                Kind::ReduceScatter => start!(comm.reduce_scatter((&*input, &mut output[..block]), Sum)),
                Kind::Scan => start!(comm.scan((&*input, output), Sum)),
                Kind::Exscan => start!(comm.exscan((&*input, output), Sum)),
                Kind::NeighborAllgather => start!(comm.neighbor_allgather((&input[..block], output))),
                Kind::NeighborAllgatherv => {
                    start!(comm.neighbor_allgatherv((&input[..block], Parts::new(output, &counts))))
                }
                Kind::NeighborAlltoall => start!(comm.neighbor_alltoall((&*input, output))),
                Kind::NeighborAlltoallv => start!(
                    comm.neighbor_alltoallv((Parts::new(&*input, &counts), Parts::new(output, &counts)))
                ),
                Kind::NeighborAlltoallw => start!(
                    comm.neighbor_alltoallw((Parts::typed(&*input, typed()), Parts::typed(output, typed())))
                ),
                other => anyhow::bail!("{other} cannot be timed"),
            };
            let value = compute();
            Ok(request.wait().map(|()| value)?)
        })?
    }
}
