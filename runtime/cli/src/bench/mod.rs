//! `rankwise bench`: times one operation, by the method of `integration/lab/yardstick.c`.

mod start;
mod timing;
mod workload;

use std::{num::NonZero, process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use rankwise::Comm;
pub use start::Starter;
pub use timing::median;
use timing::{Statistic, Timer};
pub use workload::numbers;
use workload::{Operation, Workload};

/// Times one operation, and checks its results. Start it like any rank program.
///
/// Each repeat starts on all ranks at one agreed instant and ends when the last rank has its result;
/// the median is printed. Across hosts the clocks are aligned first.
#[derive(Clone, clap::Args)]
#[command(after_help = "Example:\n  rankwise run -n 4 rankwise bench allreduce 16,1048576 9")]
pub struct Arguments {
    /// Run the repeats back to back and print their mean, which suits very short operations
    #[arg(short = 'c')]
    back_to_back: bool,
    /// What to print of the repeats' times
    #[arg(short, long, default_value = "median", conflicts_with = "back_to_back")]
    statistic: Statistic,
    operation: Operation,
    /// The sizes of the largest buffer on one rank
    #[arg(value_delimiter = ',', num_args = 1, action = clap::ArgAction::Set, required = true)]
    bytes: Vec<usize>,
    /// One number for each size, where the last counts for all that remain
    #[arg(value_delimiter = ',', num_args = 1, action = clap::ArgAction::Set, required = true)]
    repeats: Vec<NonZero<usize>>,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    rankwise::run(2, move |world| measure(world, arguments.clone())).await?;
    Ok(ExitCode::SUCCESS)
}

async fn measure(
    mut world: Comm,
    Arguments { back_to_back, statistic, operation, bytes, repeats }: Arguments,
) -> Result<()> {
    ensure!(
        !matches!(operation, Operation::Pingpong | Operation::Burst | Operation::BesideBulk)
            || world.size() > 1,
        "{operation} needs 2 ranks, but the job has 1"
    );
    let mut timer = Timer::new(back_to_back, statistic);
    for (index, bytes) in bytes.into_iter().enumerate() {
        timer.repeats = repeats[index.min(repeats.len() - 1)].get();
        let mut workload = Workload::new(&world, operation, bytes)?;
        for _warm_up in (0..2).filter(|_| statistic != Statistic::First) {
            workload.run(&mut world).await?;
            workload.check_and_clear()?;
        }
        let took = timer.measure(&mut world, &mut workload).await?;
        let mut line =
            format!("{operation} ranks={} bytes={} us={:.2}", world.size(), workload.bytes(), took * 1e6);
        if matches!(operation, Operation::Overlap | Operation::Buckets) {
            workload.compute = Duration::from_secs_f64(took);
            let both = timer.measure(&mut world, &mut workload).await?;
            line += &format!(
                " with_compute_us={:.2} hidden={:.0}%",
                both * 1e6,
                100.0 * (2.0 - both / took).max(0.0)
            );
        }
        if operation == Operation::BesideBulk {
            line += &format!(" small_us={:.2}", workload.median_beside_bulk() * 1e6);
        }
        if world.rank() == 0 {
            println!("{line}");
        }
    }
    Ok(())
}
