//! The operations that can be timed, their data, and their right results.

use std::{
    fmt,
    mem::take,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use rankwise::{Comm, Layout, Parts, op::Sum};

const BUCKETS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Operation {
    /// A message from rank 0 to rank 1, and one back
    Pingpong,
    Barrier,
    Bcast,
    Scatterv,
    Allgather,
    Alltoallw,
    Allreduce,
    ReduceScatter,
    Scan,
    /// A started allreduce, alone and then beside a computation that takes as long
    Overlap,
    /// Like overlap, for 64 buckets of one vector, each reduced in place as soon as it is computed
    Buckets,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no operation is hidden").get_name())
    }
}

pub struct Workload {
    operation: Operation,
    rank: usize,
    ranks: usize,
    /// Elements for each rank.
    block: usize,
    input: Vec<f32>,
    output: Vec<f32>,
    block_layout: Layout,
    /// How long the rank makes no call, as when a GPU or another core computes.
    pub compute: Duration,
}

fn input(rank: usize, index: usize) -> f32 {
    (rank * 16 + index % 13) as f32
}

fn sum_below(ranks: usize, index: usize) -> f32 {
    (8 * ranks * (ranks - 1) + ranks * (index % 13)) as f32
}

fn filled(count: usize, value: impl Fn(usize) -> f32) -> Result<Vec<f32>> {
    let mut values = Vec::new();
    values.try_reserve_exact(count).with_context(|| format!("no memory for {count} floats"))?;
    values.extend((0..count).map(value));
    Ok(values)
}

impl Workload {
    pub fn new(world: &Comm, operation: Operation, bytes: usize) -> Result<Self> {
        let (rank, ranks) = (world.rank(), world.size());
        let block = (bytes / 4 / ranks).max(1);
        let (input, output) =
            (filled(block * ranks, |index| input(rank, index))?, filled(block * ranks, |_| -1.0)?);
        let block_layout = Layout::of::<f32>().repeat(block)?;
        Ok(Self { operation, rank, ranks, block, input, output, block_layout, compute: Duration::ZERO })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.input[..])
    }

    pub async fn run(&mut self, world: &mut Comm) -> rankwise::Result<()> {
        let (input, output, block) = (&mut self.input[..], &mut self.output[..], self.block);
        let counts = std::iter::repeat_n(block, self.ranks);
        match self.operation {
            Operation::Pingpong if self.rank == 0 => {
                world.send(1, 0, input).await?;
                world.recv_into(1, 0, output).await?;
            }
            Operation::Pingpong if self.rank == 1 => {
                world.recv_into(0, 0, output).await?;
                world.send(0, 0, input).await?;
            }
            Operation::Pingpong => {}
            Operation::Barrier => world.barrier().await?,
            Operation::Bcast => _ = world.broadcast(0, if self.rank == 0 { input } else { output }).await?,
            Operation::Scatterv => {
                _ = world.scatter(0, (Parts::new(input, counts), &mut output[..block])).await?
            }
            Operation::Allgather => _ = world.allgather((&input[..block], output)).await?,
            Operation::Alltoallw => {
                let parts = || (0..self.ranks).map(|rank| (rank * block * 4, self.block_layout.clone()));
                world.alltoallw((Parts::typed(input, parts()), Parts::typed(output, parts()))).await?;
            }
            Operation::Allreduce => _ = world.allreduce((input, output), Sum).await?,
            Operation::ReduceScatter => {
                world.reduce_scatter((Parts::new(input, counts), &mut output[..block]), Sum).await?;
            }
            Operation::Scan => _ = world.scan((input, output), Sum).await?,
            Operation::Overlap => {
                let request = world.allreduce((take(&mut self.input), take(&mut self.output)), Sum).start();
                sleep(self.compute);
                (self.input, self.output) = request.await?;
            }
            Operation::Buckets => rankwise::scope(|scope| {
                let (len, start) = (input.len().div_ceil(BUCKETS), Instant::now());
                let buckets = output.chunks_mut(len).zip(input.chunks(len));
                let each = self.compute / buckets.len() as u32;
                for (done, (bucket, values)) in (1..).zip(buckets) {
                    bucket.copy_from_slice(values);
                    sleep((each * done).saturating_sub(start.elapsed()));
                    scope.start(world.allreduce(bucket, Sum));
                }
            })?,
        }
        Ok(())
    }

    pub fn check_and_clear(&mut self) -> Result<()> {
        let wrong =
            |&index: &usize| self.expected(index).is_some_and(|expected| self.output[index] != expected);
        if let Some(index) = (0..self.output.len()).find(wrong) {
            bail!("{}: wrong result on rank {} at element {index}", self.operation, self.rank);
        }
        self.output.fill(f32::NAN);
        Ok(())
    }

    fn expected(&self, index: usize) -> Option<f32> {
        let Self { rank, ranks, block, .. } = *self;
        match self.operation {
            Operation::Pingpong => (rank < 2).then(|| input(1 - rank, index)),
            Operation::Barrier => None,
            Operation::Bcast => (rank > 0).then(|| input(0, index)),
            Operation::Scatterv => (index < block).then(|| input(0, rank * block + index)),
            Operation::Allgather => Some(input(index / block, index % block)),
            Operation::Alltoallw => Some(input(index / block, rank * block + index % block)),
            Operation::Allreduce | Operation::Overlap | Operation::Buckets => Some(sum_below(ranks, index)),
            Operation::ReduceScatter => (index < block).then(|| sum_below(ranks, rank * block + index)),
            Operation::Scan => Some(sum_below(rank + 1, index)),
        }
    }
}
