//! Fits a line by data-parallel gradient descent, while ranks are killed and others join.
//!
//! ```text
//! rankwise run -n 4 --keep-going resilient ticket    # kill any rank, by the id that it prints
//! rankwise join --ticket-file ticket resilient ticket    # and add one, from another terminal
//! ```

use std::{io::Write, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use rankwise::{Comm, Reach, Serde, op::Sum};

const TRUTH: Weights = [1.5, -2.0, 0.5, 3.0];
const SAMPLES: usize = 4000;
const EPOCHS: usize = 60;
const STEPS: usize = 5;

type Weights = [f64; 4];

#[tokio::main]
async fn main() -> Result<()> {
    rankwise::run(4, train).await?;
    Ok(())
}

async fn train(mut world: Comm) -> Result<()> {
    println!("rank {} is process {}", world.rank(), std::process::id());
    let (mut progress, mut has_invited) = (None, false);
    loop {
        if let Some(path) = std::env::args().nth(1).filter(|_| world.rank() == 0 && !has_invited) {
            write_privately(path.as_ref(), &world.invite(Reach::Host).await?.reveal())?;
            has_invited = true;
        }
        let outcome = epoch(&mut world, &mut progress).await;
        // An epoch may fail on some ranks only, and all must end at the same one.
        if world.agree(matches!(outcome, Ok(true)).into()).await?.flags == 1 {
            break;
        }
        outcome.inspect_err(|error| eprintln!("{error}")).ok();
        world = world.regroup().await?;
    }
    let (_, weights) = progress.context("an epoch has ended")?;
    let error = weights.iter().zip(TRUTH).map(|(got, right)| (got - right).abs()).fold(0.0, f64::max);
    ensure!(error < 1e-6, "the weights are {weights:?}");
    println!("converged on {} ranks: {weights:.3?}", world.size());
    Ok(())
}

/// Goes on from where rank 0 is, which newcomers do not know. Says whether the training is over.
async fn epoch(world: &mut Comm, progress: &mut Option<(usize, Weights)>) -> rankwise::Result<bool> {
    let (epoch, mut weights) = world.broadcast(0, Serde(progress.unwrap_or_default())).await?;
    *progress = Some((epoch, weights));
    for _ in 0..STEPS {
        let mine = gradient(&weights, (world.rank()..SAMPLES).step_by(world.size()));
        let all = world.allreduce(mine, Sum).await?;
        weights = std::array::from_fn(|index| weights[index] - 0.5 * all[index] / SAMPLES as f64);
        // A real model would take this long.
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    if world.rank() == 0 {
        println!("epoch {epoch} on {} ranks: {weights:.3?}", world.size());
    }
    *progress = Some((epoch + 1, weights));
    Ok(epoch + 1 >= EPOCHS)
}

fn gradient(weights: &Weights, samples: impl Iterator<Item = usize>) -> Weights {
    samples.fold([0.0; 4], |sum, sample| {
        let features: Weights = std::array::from_fn(|index| ((sample * (index + 1)) as f64).sin());
        let miss: f64 = (0..4).map(|index| (weights[index] - TRUTH[index]) * features[index]).sum();
        std::array::from_fn(|index| sum[index] + miss * features[index])
    })
}

/// Whoever can read a ticket can join.
fn write_privately(path: &Path, text: &str) -> Result<()> {
    let path = std::path::absolute(path)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().context("the ticket needs a file")?)?;
    writeln!(file, "{text}")?;
    file.persist(path)?;
    Ok(())
}
