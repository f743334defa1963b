//! Trains a small network on images, twice: reducing the gradients after the backward pass, and during it.
//!
//! `rankwise run -n 2 --link 10ms,200mbit train FOLDER [STEPS]`. The folder has a data set in MNIST's form, such as
//! Zalando's Fashion-MNIST, which Debian's `dataset-fashion-mnist` puts in `/usr/share/datasets/fashion-mnist`.

use std::{fs::File, io::Read, path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use ndarray::{Array2, ArrayView2, Axis, s};
use rankwise::{Comm, op::Sum};
use tracing::info_span;

/// Images are pooled to 14 by 14.
const LAYERS: [usize; 8] = [196, 128, 128, 128, 128, 128, 128, 10];
const BATCH: usize = 6000;
const RATE: f32 = 0.05;
const MOMENTUM: f32 = 0.9;

type Matrix = Array2<f32>;

#[tokio::main]
async fn main() -> Result<()> {
    rankwise::run(2, compare).await?;
    Ok(())
}

async fn compare(mut world: Comm) -> Result<()> {
    let folder = std::env::args().nth(1).context("usage: train FOLDER [STEPS]")?;
    let steps =
        std::env::args().nth(2).map_or(Ok(60), |steps| steps.parse()).context("STEPS is no number")?;
    let (images, labels) = load(folder.as_ref())?;
    let mut outcomes = Vec::new();
    for (name, overlaps) in [("blocking", false), ("overlapped", true)] {
        world.barrier().await?;
        let began = Instant::now();
        let weights = train(&mut world, (&images, &labels), steps, overlaps).await?;
        outcomes.push((began.elapsed(), weights));
        if world.rank() == 0 {
            println!("{name:10} {:.2?}", began.elapsed());
        }
    }
    ensure!(outcomes[0].1 == outcomes[1].1, "the two ways differ");
    if world.rank() == 0 {
        let chances = forward(&outcomes[0].1, images.slice(s![..BATCH, ..])).pop().expect("there are layers");
        let of_truth =
            || chances.outer_iter().zip(&labels).map(|(row, &label)| (row[usize::from(label)], row));
        let loss = -of_truth().map(|(chance, _)| chance.ln()).sum::<f32>() / BATCH as f32;
        let right = of_truth().filter(|(chance, row)| row.iter().all(|other| other <= chance)).count();
        let gain = outcomes[0].0.div_duration_f64(outcomes[1].0);
        println!(
            "{gain:.2} times as fast, to the same weights: loss {loss:.4}, {}% of a batch right",
            100 * right / BATCH
        );
    }
    Ok(())
}

async fn train(
    world: &mut Comm,
    (images, labels): (&Matrix, &[u8]),
    steps: usize,
    overlaps: bool,
) -> Result<Vec<Matrix>> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut layer = |&[from, to]: &[usize; 2]| {
        Matrix::from_shape_simple_fn((from, to), || (random.f32() - 0.5) * (24.0 / from as f32).sqrt())
    };
    let mut weights: Vec<_> = LAYERS.array_windows().map(&mut layer).collect();
    let mut speeds: Vec<_> = weights.iter().map(|weights| weights * 0.0).collect();
    for step in 0..steps {
        let first = step % (labels.len() / BATCH) * BATCH;
        let mine =
            first + BATCH * world.rank() / world.size()..first + BATCH * (world.rank() + 1) / world.size();
        let mut values =
            info_span!("forward").in_scope(|| forward(&weights, images.slice(s![mine.clone(), ..])));
        let mut error = values.pop().expect("there are layers");
        error
            .outer_iter_mut()
            .zip(&labels[mine])
            .for_each(|(mut row, &label)| row[usize::from(label)] -= 1.0);

        let (backward, mut started, mut held) = (info_span!("backward").entered(), Vec::new(), Vec::new());
        for (layer, input) in values.iter().enumerate().rev() {
            let reduction = world.allreduce(input.t().dot(&error), Sum);
            // This layer's gradient travels while the ones below it are worked out.
            if overlaps {
                started.push(reduction.start())
            } else {
                held.push(reduction)
            }
            if layer > 0 {
                error = error.dot(&weights[layer].t());
                error.zip_mut_with(input, |error, &input| *error *= f32::from(input > 0.0));
            }
        }
        drop(backward);
        started.extend(held.into_iter().map(|reduction| reduction.start()));
        for (request, (weights, speed)) in started.into_iter().zip(weights.iter_mut().zip(&mut speeds).rev())
        {
            *speed = &*speed * MOMENTUM + request.await? / BATCH as f32;
            weights.scaled_add(-RATE, speed);
        }
    }
    Ok(weights)
}

/// Each layer's input, and then each class's chance.
fn forward(weights: &[Matrix], images: ArrayView2<'_, f32>) -> Vec<Matrix> {
    let mut values = vec![images.to_owned()];
    for (layer, matrix) in weights.iter().enumerate() {
        let sums = values[layer].dot(matrix);
        values.push(if layer + 1 < weights.len() {
            sums.mapv_into(|sum| sum.max(0.0))
        } else {
            sums.mapv_into(f32::exp)
        });
    }
    let odds = values.last_mut().expect("there are layers");
    *odds /= &odds.sum_axis(Axis(1)).insert_axis(Axis(1));
    values
}

fn load(folder: &Path) -> Result<(Matrix, Vec<u8>)> {
    let read = |name: &str, head: usize| {
        let (path, mut bytes) = (folder.join(name), Vec::new());
        let read =
            File::open(&path).and_then(|file| flate2::read::GzDecoder::new(file).read_to_end(&mut bytes));
        read.map(|len| bytes.split_off(head.min(len)))
            .with_context(|| format!("cannot read {}", path.display()))
    };
    let (pixels, labels) = (read("train-images-idx3-ubyte.gz", 16)?, read("train-labels-idx1-ubyte.gz", 8)?);
    let fits =
        pixels.len() == 784 * labels.len() && labels.len() >= BATCH && labels.iter().all(|&label| label < 10);
    ensure!(fits, "the data set must have {BATCH} or more images of 28 by 28, in ten classes");
    let pooled = |(image, cell): (usize, usize)| {
        let corner = 784 * image + 56 * (cell / 14) + 2 * (cell % 14);
        [0, 1, 28, 29].map(|step| f32::from(pixels[corner + step])).iter().sum::<f32>() / 1020.0 - 0.3
    };
    Ok((Matrix::from_shape_fn((labels.len(), 196), pooled), labels))
}
