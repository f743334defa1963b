//! How often a path loses packets for no reason that sending less would cure.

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
}

impl RandomLoss {
    pub fn assume(&mut self, rate: f64) {
        (self.packets, self.lost) = (HEARSAY, HEARSAY * rate);
    }

    pub fn record(&mut self, delivered: f64, lost: f64) {
        let kept = (MEMORY / (self.packets + delivered + lost)).min(1.0);
        (self.packets, self.lost) = (kept * (self.packets + delivered + lost), kept * (self.lost + lost));
    }

    /// The rate of loss, if it is worth repairing ahead of time.
    pub fn to_repair(&self) -> Option<f64> {
        Some((self.lost / self.packets.max(HEARSAY)).min(MOST)).filter(|&rate| rate > WORTH_REPAIR)
    }
}
