//! The two ways to time an operation.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use rankwise::{Comm, op::Max};

use super::workload::Workload;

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
    /// How far ahead the common start is set, in seconds.
    lead: f64,
}

impl Timer {
    pub fn new(back_to_back: bool, statistic: Statistic) -> Self {
        let lead = match statistic {
            Statistic::Idle => 10.0,
            Statistic::First => 1.0,
            _ => 0.002,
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
        let mut times = Vec::new();
        while times.len() < self.repeats {
            let start = world.allreduce(now()?, Max).await? + self.lead;
            let wait = start - now()?;
            ensure!(wait < self.lead + 1.0, "the ranks' clocks differ by {:.1} s; use -c", wait - self.lead);
            std::thread::sleep(Duration::from_secs_f64(wait.max(0.0)));
            workload.run(world).await?;
            let took = now()? - start;
            // Agreeing on the instant takes time itself: a repeat that some rank joined late is void.
            if world.allreduce(-wait, Max).await? > 0.0 {
                self.lead *= 2.0;
            } else {
                times.push(world.allreduce(took, Max).await?);
            }
            workload.check_and_clear()?;
        }
        let first = times[0];
        times.sort_by(f64::total_cmp);
        Ok(match self.statistic {
            Statistic::First => first,
            Statistic::Mean => times.iter().sum::<f64>() / times.len() as f64,
            Statistic::P99 => times[times.len() * 99 / 100],
            Statistic::Median | Statistic::Idle => times[times.len() / 2],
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

/// Seconds on a clock that all processes of a machine share.
fn now() -> Result<f64> {
    Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64())
}
