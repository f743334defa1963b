//! The two ways to time an operation.

use std::time::Instant;

use anyhow::Result;
use rankwise::{Comm, op::Max};

use super::{Starter, workload::Workload};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Statistic {
    Median,
    Mean,
    /// The 99th percentile
    P99,
    /// The first repeat, without a warm-up
    First,
    /// The median, with 10 s of silence before each repeat
    Idle,
}

pub struct Timer {
    back_to_back: bool,
    statistic: Statistic,
    pub repeats: usize,
    lead: f64,
}

impl Timer {
    pub fn new(back_to_back: bool, statistic: Statistic) -> Self {
        let lead = match statistic {
            Statistic::Idle => 10.0,
            Statistic::First => 1.0,
            _ => 0.0,
        };
        Self { back_to_back, statistic, repeats: 1, lead }
    }

    /// Seconds for one operation.
    pub async fn measure(&mut self, world: &mut Comm, workload: &mut Workload) -> Result<f64> {
        if self.back_to_back {
            self.mean(world, workload).await
        } else {
            self.each_from_common_start(world, workload).await
        }
    }

    async fn each_from_common_start(&mut self, world: &mut Comm, workload: &mut Workload) -> Result<f64> {
        let (mut times, mut starter) = (Vec::new(), Starter::new(world, self.lead).await?);
        while times.len() < self.repeats {
            starter.await_start(world).await?;
            workload.run(world).await?;
            times.extend(starter.slowest(world, [starter.elapsed()]).await?.map(|[took]| took));
            workload.check_and_clear()?;
        }
        let first = times[0];
        times.sort_by(f64::total_cmp);
        Ok(match self.statistic {
            Statistic::First => first,
            Statistic::Mean => times.iter().sum::<f64>() / times.len() as f64,
            Statistic::P99 => times[times.len() * 99 / 100],
            Statistic::Median | Statistic::Idle => median(&mut times),
        })
    }

    async fn mean(&self, world: &mut Comm, workload: &mut Workload) -> Result<f64> {
        for _ in 0..self.repeats / 10 {
            workload.run(world).await?;
        }
        world.barrier().await?;
        let start = Instant::now();
        for _ in 0..self.repeats {
            workload.run(world).await?;
        }
        let took = world.allreduce(start.elapsed().as_secs_f64(), Max).await?;
        workload.check_and_clear()?;
        Ok(took / self.repeats as f64)
    }
}

/// NaN if there are no figures.
pub fn median(figures: &mut [f64]) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures.get(figures.len() / 2).copied().unwrap_or(f64::NAN)
}
