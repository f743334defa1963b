//! How often a path loses packets for no reason that sending less would cure.

use std::time::{Duration, Instant};

/// About this many of the latest packets count.
const MEMORY: f64 = 8000.0;
/// What was seen on other paths counts as much as this many packets.
const HEARSAY: f64 = 1000.0;
/// Below this, parity costs more than the stalls that it saves.
const WORTH_REPAIR: f64 = 0.0015;
const MOST: f64 = 0.1;

#[derive(Debug, Default)]
pub(in crate::quic) struct RandomLoss {
    pub(super) packets: f64,
    pub(super) lost: f64,
    /// Until then a full queue may explain a loss, and parity would only overflow it further.
    suspended_until: Option<Instant>,
}

impl RandomLoss {
    pub fn assume(&mut self, rate: f64) {
        (self.packets, self.lost) = (HEARSAY, HEARSAY * rate);
    }

    pub fn forget(&mut self) {
        (self.packets, self.lost) = (0.0, 0.0);
    }

    /// Takes the latest round trip if it met a long queue. What that dropped shows only later.
    pub fn note_queue(&mut self, now: Instant, crowded: Option<Duration>) {
        let until = self.suspended_until.max(crowded.map(|round_trip| now + 2 * round_trip));
        self.suspended_until = until.filter(|&until| now < until);
    }

    pub fn record(&mut self, delivered: f64, lost: f64) {
        if self.suspended_until.is_some() {
            return;
        }
        let kept = (MEMORY / (self.packets + delivered + lost)).min(1.0);
        (self.packets, self.lost) = (kept * (self.packets + delivered + lost), kept * (self.lost + lost));
    }

    /// The rate of loss, if it is worth repairing ahead of time.
    pub fn to_repair(&self) -> Option<f64> {
        Some((self.lost / self.packets.max(HEARSAY)).min(MOST)).filter(|&rate| rate > WORTH_REPAIR)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(60_000)]
    fn losses_soon_after_a_long_queue_call_for_no_parity() {
        let (mut loss, start, round_trip) =
            (RandomLoss::default(), Instant::now(), Duration::from_millis(24));
        loss.note_queue(start, Some(round_trip));
        loss.note_queue(start + round_trip, None);
        loss.record(990.0, 10.0);
        assert_eq!(loss.to_repair(), None);
        loss.note_queue(start + 3 * round_trip, None);
        loss.record(990.0, 10.0);
        assert_eq!(loss.to_repair(), Some(0.01));
    }
}
