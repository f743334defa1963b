//! A token bucket.

use std::time::{Duration, Instant};

#[derive(Debug)]
pub(super) struct Bucket {
    tokens: f64,
    /// What may always leave together.
    least_burst: f64,
    filled_at: Instant,
}

impl Bucket {
    pub fn new(now: Instant, least_burst: f64) -> Self {
        Self { tokens: least_burst, least_burst, filled_at: now }
    }

    /// The bytes that may leave now, which is negative after an overdraft. It saves up for `depth`.
    pub fn fill(&mut self, now: Instant, rate: f64, depth: Duration) -> f64 {
        let earned = rate * now.saturating_duration_since(self.filled_at).as_secs_f64();
        self.tokens = (self.tokens + earned).min(self.least_burst + rate * depth.as_secs_f64());
        self.filled_at = self.filled_at.max(now);
        self.tokens
    }

    pub fn spend(&mut self, bytes: usize) {
        self.tokens -= bytes as f64;
    }

    pub fn forgive_beyond(&mut self, debt: f64) {
        self.tokens = self.tokens.max(-debt);
    }

    /// When `bytes` may leave.
    pub fn ready_at(&self, bytes: usize, rate: f64) -> Instant {
        self.filled_at + Duration::from_secs_f64((bytes as f64 + 1.0 - self.tokens).max(0.0) / rate)
    }
}
