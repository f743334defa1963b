//! One clock for all of a job's ranks.

use std::time::{Duration, Instant};

use rankwise_net::io::wall_nanos;

use super::Mailbox;
use crate::{Result, driver};

/// The clock of the world's rank 0, as this rank has measured it. [`Mailbox::clock`] has an example.
#[derive(Debug, Clone, Copy)]
pub struct Clock {
    offset: i64,
    error: Duration,
}

impl Clock {
    /// The time since 1970. It never goes back.
    pub fn now(&self) -> Duration {
        self.at(Instant::now())
    }

    /// The same for another instant, such as one of a request's [`times`](crate::Request::times).
    pub fn at(&self, instant: Instant) -> Duration {
        Duration::from_nanos(wall_nanos(instant).saturating_add_signed(self.offset))
    }

    /// The most that it was wrong by when it was measured: half a round trip, or nothing on rank 0's machine. On a path
    /// that is as long both ways it is far less.
    pub fn error(&self) -> Duration {
        self.error
    }
}

impl Mailbox {
    /// Measures this rank's clock against that of the world's rank 0, in five round trips. It is no collective. Clocks
    /// drift apart by some microseconds in a second, so a long experiment asks again.
    ///
    /// ```
    /// # rankwise::doctest(2, async |mut world| {
    /// let clock = world.clock().await?;
    /// let sent_at = world.broadcast(0, clock.now().as_secs_f64()).await?;
    /// assert!((clock.now() + clock.error()).as_secs_f64() >= sent_at);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`PeerLeft`](crate::Cause::PeerLeft) or [`PeerLost`](crate::Cause::PeerLost) if that rank is lost, or has left and is gone.
    pub async fn clock(&self) -> Result<Clock> {
        let (host, mut before) = (&self.context.host, None);
        let measured = host.until(|state| {
            let actor = &mut state.actor;
            let series = *before.get_or_insert(actor.alignment.series);
            if host.me == 0 || actor.alignment.series > series {
                return Some(Ok(Clock {
                    offset: actor.alignment.offset,
                    error: Duration::from_nanos(actor.alignment.error),
                }));
            }
            actor.align(driver::now());
            actor.check_running(false).and_then(|()| actor.check_connected(0)).err().map(Err)
        });
        measured.await.map_err(|cause| self.context.error("clock", cause))
    }
}
