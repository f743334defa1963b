//! A token bucket.

use std::time::{Duration, Instant};

use super::JITTER;

/// A few packets may always leave together.
const LEAST_BURST: f64 = 6000.0;

#[derive(Debug)]
pub(super) struct Bucket {
    tokens: f64,
    filled_at: Instant,
}

impl Bucket {
    pub fn new(now: Instant) -> Self {
        Self { tokens: LEAST_BURST, filled_at: now }
    }

    /// The bytes that may leave now. It is negative after an overdraft.
    pub fn fill(&mut self, now: Instant, rate: f64) -> f64 {
        let earned = rate * now.saturating_duration_since(self.filled_at).as_secs_f64();
        self.tokens = (self.tokens + earned).min(LEAST_BURST + rate * JITTER.as_secs_f64());
        self.filled_at = self.filled_at.max(now);
        self.tokens
    }

    pub fn spend(&mut self, bytes: usize) {
        self.tokens -= bytes as f64;
    }

    /// When `bytes` may leave.
    pub fn ready_at(&self, bytes: usize, rate: f64) -> Instant {
        self.filled_at + Duration::from_secs_f64((bytes as f64 + 1.0 - self.tokens).max(0.0) / rate)
    }
}
