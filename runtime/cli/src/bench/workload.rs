//! The operations that can be timed, their data, and their right results.

use std::{
    fmt,
    mem::take,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use rankwise::{Comm, Layout, Parts, Serde, op::Sum};

const BUCKETS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Operation {
    /// A message from rank 0 to rank 1, and one back
    Pingpong,
    /// 64 messages from rank 0 to rank 1, and one back
    Burst,
    Barrier,
    #[value(alias = "broadcast")]
    Bcast,
    Scatterv,
    Allgather,
    Alltoallw,
    Allreduce,
    ReduceScatter,
    Scan,
    /// An alltoallw of every other element
    Strided,
    /// An alltoallw of blocks of a matrix's columns
    Subarray,
    /// Duplicating a communicator
    Dup,
    /// Splitting a communicator in two
    Split,
    /// A broadcast of a vector as a serde value
    SerdeBcast,
    /// An allgather of vectors as serde values
    SerdeAllgather,
    /// A message from rank 0 to rank 1, during which 16-byte allreduces run back to back and are timed too
    BesideBulk,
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
    /// Where each rank's part of an alltoallw lies, in the input and in the output.
    typed_parts: Vec<(usize, Layout)>,
    /// How long the rank makes no call, as when a GPU or another core computes.
    pub compute: Duration,
    small_times: Vec<f64>,
}

fn input(rank: usize, index: usize) -> f32 {
    (rank * 16 + index % 13) as f32
}

fn sum_below(ranks: usize, index: usize) -> f32 {
    (8 * ranks * (ranks - 1) + ranks * (index % 13)) as f32
}

/// The rows and columns of a rank's part of a matrix.
fn matrix_part(block: usize) -> (usize, usize) {
    (block.isqrt(), block / block.isqrt())
}

/// A rank's input, of so many floats.
pub fn numbers(rank: usize, count: usize) -> Result<Vec<f32>> {
    filled(count, |index| input(rank, index))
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
        let (input, output) = (numbers(rank, block * ranks)?, filled(block * ranks, |_| -1.0)?);
        let (float, (rows, width)) = (Layout::of::<f32>(), matrix_part(block));
        let (step, layout) = match operation {
            Operation::Strided => (block, float.strided(block.div_ceil(2), 1, 2)?),
            Operation::Subarray => (width, float.subarray(&[rows, width * ranks], &[0..rows, 0..width])?),
            _ => (block, float.repeat(block)?),
        };
        let typed_parts = (0..ranks).map(|rank| (4 * rank * step, layout.clone())).collect();
        Ok(Self {
            operation,
            rank,
            ranks,
            block,
            input,
            output,
            typed_parts,
            compute: Duration::ZERO,
            small_times: Vec::new(),
        })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.input[..])
    }

    pub async fn run(&mut self, world: &mut Comm) -> rankwise::Result<()> {
        let (input, output, block) = (&mut self.input[..], &mut self.output[..], self.block);
        let counts = std::iter::repeat_n(block, self.ranks);
        let messages = if self.operation == Operation::Burst { 64 } else { 1 };
        match self.operation {
            Operation::Pingpong | Operation::Burst if self.rank == 0 => {
                for _ in 0..messages {
                    world.send(1, 0, &*input).await?;
                }
                world.recv_into(1, 0, output).await?;
            }
            Operation::Pingpong | Operation::Burst if self.rank == 1 => {
                for _ in 0..messages {
                    world.recv_into(0, 0, &mut *output).await?;
                }
                world.send(0, 0, input).await?;
            }
            Operation::Pingpong | Operation::Burst => {}
            Operation::Barrier => world.barrier().await?,
            Operation::Bcast => _ = world.broadcast(0, if self.rank == 0 { input } else { output }).await?,
            Operation::Scatterv => {
                _ = world.scatter(0, (Parts::new(input, counts), &mut output[..block])).await?
            }
            Operation::Allgather => _ = world.allgather((&input[..block], output)).await?,
            Operation::Dup => _ = world.duplicate()?,
            Operation::Split => _ = world.split(Some(self.rank as u64 % 2), -(self.rank as i64)).await?,
            Operation::SerdeBcast if self.rank == 0 => {
                self.output = world.broadcast(0, Serde(input.to_vec())).await?
            }
            Operation::SerdeBcast => self.output = world.broadcast(0, None::<Serde<_>>).await?,
            Operation::SerdeAllgather => {
                self.output = world.allgather(Serde(input[..block].to_vec())).await?.concat()
            }
            Operation::Alltoallw | Operation::Strided | Operation::Subarray => {
                let parts = || self.typed_parts.iter().cloned();
                world.alltoallw((Parts::typed(input, parts()), Parts::typed(output, parts()))).await?;
            }
            Operation::Allreduce => _ = world.allreduce((input, output), Sum).await?,
            Operation::ReduceScatter => {
                world.reduce_scatter((Parts::new(input, counts), &mut output[..block]), Sum).await?;
            }
            Operation::Scan => _ = world.scan((input, output), Sum).await?,
            Operation::BesideBulk => self.beside_bulk(world).await?,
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

    async fn beside_bulk(&mut self, world: &mut Comm) -> rankwise::Result<()> {
        let bulk = match self.rank {
            0 => Some(world.send(1, 0, take(&mut self.input)).start()),
            1 => Some(world.recv_into(0, 0, take(&mut self.output)).map(|(output, _)| output).start()),
            _ => None,
        };
        loop {
            let (began, running) = (Instant::now(), bulk.as_ref().is_some_and(|bulk| !bulk.test()));
            if world.allreduce([u32::from(running); 4], Sum).await? == [0; 4] {
                break;
            }
            self.small_times.push(began.elapsed().as_secs_f64());
        }
        if let Some(bulk) = bulk {
            *(if self.rank == 0 { &mut self.input } else { &mut self.output }) = bulk.await?;
        }
        Ok(())
    }

    pub fn median_beside_bulk(&mut self) -> f64 {
        super::median(&mut self.small_times)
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
            Operation::Pingpong | Operation::Burst => (rank < 2).then(|| input(1 - rank, index)),
            Operation::BesideBulk => (rank == 1).then(|| input(0, index)),
            Operation::Barrier | Operation::Dup | Operation::Split => None,
            Operation::Strided => {
                (index % block).is_multiple_of(2).then(|| input(index / block, rank * block + index % block))
            }
            Operation::Subarray => {
                let (rows, width) = matrix_part(block);
                let (row, column) = (index / (width * ranks), index % (width * ranks));
                (row < rows).then(|| input(column / width, (row * ranks + rank) * width + column % width))
            }
            Operation::Bcast | Operation::SerdeBcast => (rank > 0).then(|| input(0, index)),
            Operation::Scatterv => (index < block).then(|| input(0, rank * block + index)),
            Operation::Allgather | Operation::SerdeAllgather => Some(input(index / block, index % block)),
            Operation::Alltoallw => Some(input(index / block, rank * block + index % block)),
            Operation::Allreduce | Operation::Overlap | Operation::Buckets => Some(sum_below(ranks, index)),
            Operation::ReduceScatter => (index < block).then(|| sum_below(ranks, rank * block + index)),
            Operation::Scan => Some(sum_below(rank + 1, index)),
        }
    }
}
