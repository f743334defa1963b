//! A tour of the collectives: `cargo run --release --example tour`.

use std::time::Instant;

use rankwise::{Comm, Layout, Parts, Result, op::Sum};

#[tokio::main]
async fn main() -> Result<()> {
    // Under a launcher this process is one rank. Started by itself, it runs four, or as many as it is told.
    let ranks = std::env::args().nth(1).map_or(4, |ranks| ranks.parse().expect("a number of ranks"));
    rankwise::run(ranks, rank).await?;
    Ok(())
}

async fn rank(mut world: Comm) -> Result<()> {
    let (me, ranks) = (world.rank(), world.size());

    // Only the root has the data. The others learn their counts from it.
    let all = (me == 0).then(|| (1..=10).collect::<Vec<u32>>());
    let mine = world.scatter(0, all).await?;
    show(&mut world, "scatter of 1 to 10", format!("{mine:?}")).await?;

    let so_far = world.scan(mine.iter().sum::<u32>(), Sum).await?;
    show(&mut world, "scan of those parts' sums", so_far.to_string()).await?;

    // Each peer has its own layout: rank r gets every (r + 1)th of the first numbers, three of them.
    let numbers: Vec<usize> = (0..3 * ranks).map(|index| 100 * me + index).collect();
    let element = Layout::of::<usize>();
    let strides = (1..=ranks).map(|stride| element.strided(3, 1, stride as isize));
    let picked = world.alltoallw(Parts::laid(&numbers, strides)).await?;
    show(&mut world, "alltoallw with a stride for each peer", format!("{:?}", &*picked)).await?;

    let votes: Vec<usize> = (0..2 * ranks).collect();
    let tally = world.reduce_scatter(&votes, Sum).await?;
    show(&mut world, "reduce_scatter of 0, 1, 2, ... from each rank", format!("{tally:?}")).await?;

    // A started operation advances although this thread never yields.
    let (request, began) = (world.allreduce(vec![1.0f32; 1 << 20], Sum).start(), Instant::now());
    let mut steps = 0u64;
    while !request.test() {
        steps = std::hint::black_box(steps + 1);
    }
    let (took, sums) = (began.elapsed(), request.await?);
    let outcome = format!("each sum is {}; counted to {steps} during the {took:.1?} that it took", sums[0]);
    show(&mut world, "overlap of a 4 MiB allreduce", outcome).await
}

/// Prints a line for each rank, in order.
async fn show(world: &mut Comm, title: &str, mine: String) -> Result<()> {
    if let Some(lines) = world.gather(0, rankwise::Serde(mine)).await? {
        println!("{title}");
        lines.iter().enumerate().for_each(|(rank, line)| println!("  rank {rank}: {line}"));
    }
    Ok(())
}
