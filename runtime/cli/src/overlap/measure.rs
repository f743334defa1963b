//! Times an operation and a computation, apart and together.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use anyhow::Result;
use cpu_time::{ProcessTime, ThreadTime};
use rankwise::{Comm, Serde, op::Sum};

use super::{Compute, call::Call, report::Row};
use crate::bench::Starter;

const LEAST_TIME: f64 = 1e-6;
const CALIBRATION_STEPS: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    /// It leaves its core, as for a GPU
    Sleep,
    /// A fixed amount of arithmetic
    Busy,
}

fn calculate(steps: u64) {
    black_box(
        (0..steps).fold(1u64, |state, step| black_box(state.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ step)),
    );
}

/// All times are in seconds.
pub struct Bench {
    call: Call,
    starter: Starter,
    repeats: usize,
    /// The ranks that share this process's account of processor time.
    sharers: f64,
    steps_per_second: f64,
    /// How late the slowest rank wakes for a start, which is part of no figure.
    waking: f64,
    /// The operation's time, of which computations are multiples.
    unit: f64,
}

/// The slowest rank's times in one repeat, and a rank's mean processor time outside the computation.
struct Repeat {
    total: f64,
    compute: f64,
    library: f64,
}

impl Bench {
    pub async fn new(world: &mut Comm, call: Call, repeats: usize) -> Result<Self> {
        // Without a launcher all ranks are one process.
        let process = (gethostname::gethostname(), std::process::id());
        let sharers =
            world.allgather(Serde(process.clone())).await?.iter().filter(|&other| *other == process).count()
                as f64;
        let (began, mut steps) = (ThreadTime::now(), 0);
        // Windows counts a thread's time in steps of 16 ms.
        while steps == 0 || (cfg!(windows) && began.elapsed().as_millis() < 200) {
            calculate(CALIBRATION_STEPS);
            steps += CALIBRATION_STEPS;
        }
        let steps_per_second = steps as f64 / began.elapsed().as_secs_f64();
        let mut bench = Self {
            call,
            starter: Starter::new(world, 0.0).await?,
            repeats,
            sharers,
            steps_per_second,
            waking: 0.0,
            unit: 0.0,
        };
        bench.waking = median(&bench.repeat(world, false, || ()).await?, |repeat| repeat.total);
        bench.unit = median(&bench.repeat(world, true, || ()).await?, |repeat| repeat.total);
        Ok(bench)
    }

    pub async fn measure(&mut self, world: &mut Comm, work: Work, length: &Compute) -> Result<Row> {
        let seconds = length.seconds + length.multiple * self.unit;
        let steps = (seconds * self.steps_per_second) as u64;
        let compute = || {
            if work == Work::Busy {
                calculate(steps)
            } else {
                std::thread::sleep(Duration::from_secs_f64(seconds))
            }
        };
        let alone = median(&self.repeat(world, true, || ()).await?, |repeat| repeat.total);
        let (apart, together) =
            (self.repeat(world, false, compute).await?, self.repeat(world, true, compute).await?);
        let (computed, total) =
            (median(&apart, |repeat| repeat.compute), median(&together, |repeat| repeat.total));
        let hidden = (alone + computed - total).clamp(0.0, alone.min(computed));
        let (least, most) = together.iter().fold((f64::MAX, 0.0f64), |(least, most), repeat| {
            (least.min(repeat.total), most.max(repeat.total))
        });
        let [micros, share]: [fn(f64) -> f64; 2] =
            [|seconds| (seconds * 1e8).round() / 1e2, |share| (share * 1e4).round() / 1e4];
        Ok(Row {
            operation: self.call.kind.name(),
            algorithm: self.call.algorithm,
            ranks: world.size(),
            bytes: self.call.bytes(),
            work,
            compute: length.label.clone(),
            alone_us: micros(alone),
            compute_us: micros(computed),
            together_us: micros(total),
            hidden_us: micros(hidden),
            hidden_share: share(hidden / alone),
            slowdown: share(median(&together, |repeat| repeat.compute) / computed - 1.0),
            library_cpu_us: micros(median(&together, |repeat| repeat.library).max(0.0)),
            spread: share((most - least) / total),
        })
    }

    async fn repeat(
        &mut self,
        world: &mut Comm,
        communicates: bool,
        compute: impl Fn(),
    ) -> Result<Vec<Repeat>> {
        let timed = || {
            let (began, used) = (Instant::now(), ThreadTime::now());
            compute();
            (began.elapsed().as_secs_f64(), used.elapsed().as_secs_f64())
        };
        let mut repeats = Vec::new();
        while repeats.len() < self.repeats {
            self.starter.await_start(world).await?;
            let used = ProcessTime::now();
            let (took, used_by_compute) = if communicates { self.call.beside(timed)? } else { timed() };
            let (total, library) =
                (self.starter.elapsed(), used.elapsed().as_secs_f64() / self.sharers - used_by_compute);
            let slowest = self.starter.slowest(world, [total, took]).await?;
            let library = world.allreduce(library, Sum).await? / world.size() as f64;
            repeats.extend(slowest.map(|[total, compute]| Repeat {
                total: (total - self.waking).max(LEAST_TIME),
                compute,
                library,
            }));
            if communicates {
                self.call.check()?;
            }
        }
        Ok(repeats)
    }
}

fn median(repeats: &[Repeat], figure: fn(&Repeat) -> f64) -> f64 {
    crate::bench::median(&mut repeats.iter().map(figure).collect::<Vec<_>>())
}
