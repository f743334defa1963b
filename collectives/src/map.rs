//! The network, as far as the choice of an algorithm depends on it.

/// What it costs to move data between ranks. Every rank of a job holds the same map.
#[derive(Debug, Clone, PartialEq)]
pub struct Map {
    /// Seconds from sending a byte to its arrival.
    pub latency: f64,
    /// Bytes per second that each rank can send, and at the same time receive.
    pub bandwidth: f64,
    /// Seconds that a rank spends on each message, whatever its length.
    pub overhead: f64,
}

impl Map {
    /// Ranks on one switch.
    pub const NEAR: Self = Self { latency: 10e-6, bandwidth: 1.5e9, overhead: 5e-6 };

    /// A guess from the one-way latency in seconds alone: far links are taken to be slow.
    pub fn at_distance(latency: f64) -> Self {
        if latency < 1e-3 { Self::NEAR } else { Self { latency, bandwidth: 12.5e6, ..Self::NEAR } }
    }

    /// The time of a schedule whose longest chain has `hops` messages, and whose busiest rank
    /// moves `messages` messages with `bytes` bytes in one direction.
    pub(crate) fn time(&self, hops: f64, messages: f64, bytes: f64) -> f64 {
        hops * self.latency + messages * self.overhead + bytes / self.bandwidth
    }
}
