//! Starts a repeat on all ranks at one instant of their aligned clocks.

use std::time::Duration;

use rankwise::{Clock, Comm, Result, op::Max};

const LEAST_LEAD: f64 = 0.002;

/// All times are in seconds.
pub struct Starter {
    clock: Clock,
    /// How far ahead a start is set.
    lead: f64,
    start: f64,
    was_late: bool,
}

impl Starter {
    pub async fn new(world: &Comm, lead: f64) -> Result<Self> {
        let latency = world.network().iter().map(|location| location.latency).fold(0.0, f64::max);
        Ok(Self {
            clock: world.clock().await?,
            lead: lead.max(LEAST_LEAD + 1.5 * latency),
            start: 0.0,
            was_late: false,
        })
    }

    pub async fn await_start(&mut self, world: &mut Comm) -> Result<()> {
        self.start = world.allreduce(self.clock.now().as_secs_f64(), Max).await? + self.lead;
        let wait = -self.elapsed();
        self.was_late = wait < 0.0;
        std::thread::sleep(Duration::from_secs_f64(wait.max(0.0)));
        Ok(())
    }

    pub fn elapsed(&self) -> f64 {
        self.clock.now().as_secs_f64() - self.start
    }

    /// The greatest of all ranks' figures. Agreeing on the instant takes time itself, so a repeat that some rank began late is void.
    pub async fn slowest<const N: usize>(
        &mut self,
        world: &mut Comm,
        figures: [f64; N],
    ) -> Result<Option<[f64; N]>> {
        if world.allreduce(self.was_late, rankwise::op::Or).await? {
            self.lead *= 2.0;
            return Ok(None);
        }
        world.allreduce(figures, Max).await.map(Some)
    }
}
