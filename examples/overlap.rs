//! Runs scatter, scan and alltoallw before a computation and then beside it, and prints both times.
//!
//! `rankwise run -n 4 --link wan overlap`. The checksums are the same on any number of ranks.

use std::time::{Duration, Instant};

use rankwise::{
    Comm, Layout, Operation, Parts, Result, Work,
    op::{Max, Sum},
};
use tracing::{Instrument, Span, info_span};

const SIDE: usize = 720;

#[tokio::main]
async fn main() -> Result<()> {
    rankwise::run(4, rank).await?;
    Ok(())
}

async fn rank(mut world: Comm) -> Result<()> {
    let (me, ranks) = (world.rank(), world.size());
    let share = |rank: usize| SIDE * rank / ranks..SIDE * (rank + 1) / ranks;
    let matrix: Vec<u64> = (0..SIDE * SIDE).map(|index| (index * index % 1009) as u64).collect();
    let rows = &matrix[share(me).start * SIDE..share(me).end * SIDE];

    let counts = || (0..ranks).map(|rank| share(rank).len() * SIDE);
    let scatter = |world: &mut Comm| world.scatter(0, Parts::new(matrix.clone(), counts()));
    compare(&mut world, "scatter", scatter, |mine| checksum(share(me).start * SIDE, &mine)).await?;

    // The last rank gets the sum of all parts, which is the whole matrix.
    let mut part = vec![0; matrix.len()];
    part[share(me).start * SIDE..][..rows.len()].copy_from_slice(rows);
    let scan = |world: &mut Comm| world.scan(part.clone(), Sum);
    compare(&mut world, "scan", scan, |sum| if me == ranks - 1 { checksum(0, &sum) } else { 0 }).await?;

    // Each rank gets its columns of all rows.
    let block =
        |rank| Layout::of::<u64>().subarray(&[share(me).len(), SIDE], &[0..share(me).len(), share(rank)]);
    let alltoallw = |world: &mut Comm| world.alltoallw(Parts::laid(rows.to_vec(), (0..ranks).map(block)));
    let place = |(row, values): (usize, &[u64])| checksum(row * SIDE + share(me).start, values);
    compare(&mut world, "alltoallw", alltoallw, |columns| {
        columns.chunks(share(me).len()).enumerate().map(place).sum()
    })
    .await
}

async fn compare<W: Work + 'static>(
    world: &mut Comm,
    name: &str,
    make: impl Fn(&mut Comm) -> Operation<W>,
    check: impl Fn(W::Output) -> u64,
) -> Result<()> {
    // The computation takes as long as the operation does alone.
    let (length, _) = timed(world, info_span!("alone"), async |world| make(world).await).await?;
    let (blocking, first) = timed(world, info_span!("blocking"), async |world| {
        let result = make(world).await;
        compute(length);
        result
    })
    .await?;
    let (overlapped, second) = timed(world, info_span!("overlapped"), async |world| {
        let request = make(world).start();
        compute(length);
        request.await
    })
    .await?;
    if let Some([first, second]) = world.reduce(0, [check(first), check(second)], Sum).await? {
        assert_eq!(first, second);
        println!("{name:9}  blocking {blocking:>8.1?}  overlapped {overlapped:>8.1?}  checksum {first}");
    }
    Ok(())
}

/// The slowest rank's time, and this rank's result.
async fn timed<T>(
    world: &mut Comm,
    span: Span,
    work: impl AsyncFnOnce(&mut Comm) -> Result<T>,
) -> Result<(Duration, T)> {
    world.barrier().await?;
    let began = Instant::now();
    let result = work(world).instrument(span).await?;
    Ok((Duration::from_secs_f64(world.allreduce(began.elapsed().as_secs_f64(), Max).await?), result))
}

/// Stands for a GPU's work: the thread makes no call, and leaves its core to the other ranks.
fn compute(length: Duration) {
    std::thread::sleep(length);
}

fn checksum(first: usize, values: &[u64]) -> u64 {
    values.iter().zip(first as u64 + 1..).map(|(value, place)| value * place).sum()
}
