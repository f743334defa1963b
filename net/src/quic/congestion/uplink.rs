//! The link that all of a rank's far paths share.
//!
//! It is taken to be as fast as the fastest of them, until they have together carried more without
//! a queue.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::{JITTER, bucket::Bucket, pace::Signal, pace_gain};

const LEAST_BURST: f64 = 6000.0;
/// In seconds.
const LONGEST_DEBT: f64 = 0.02;
/// Until a path has shown its own.
const FIRST_CAPACITY: f64 = 100e3;

#[derive(Debug)]
pub(crate) struct Uplink {
    capacity: f64,
    /// What is left of it beside the other ranks of the site.
    share: f64,
    queued: bool,
    /// How late a turn may come without losing its place.
    slack: Duration,
    /// The sum of the paths' [loads](super::Pace::load).
    load: f64,
    bucket: Bucket,
    /// When the round began, what was acknowledged since, and whether any path had a queue.
    round: (Instant, u64, bool),
    /// The peers that have bulk to send, in the order of their turns.
    pub turns: VecDeque<usize>,
}

impl Uplink {
    pub fn new(now: Instant) -> Self {
        Self {
            capacity: FIRST_CAPACITY,
            share: 1.0,
            queued: false,
            slack: JITTER,
            load: 0.0,
            bucket: Bucket::new(now, LEAST_BURST),
            round: (now, 0, false),
            turns: VecDeque::new(),
        }
    }

    pub(in crate::quic) fn update(&mut self, now: Instant, signal: Signal) {
        self.capacity = if signal.collapsed { signal.capacity } else { self.capacity.max(signal.capacity) };
        self.queued = if signal.acked > 0 { signal.queued } else { self.queued };
        self.slack = signal.slack;
        let (began, acked, queued) = &mut self.round;
        (*acked, *queued) = (*acked + signal.acked, *queued || signal.queued);
        let length = now.saturating_duration_since(*began);
        if length > (2 * signal.round_trip).max(10 * JITTER) {
            if !*queued {
                self.capacity = self.capacity.max(*acked as f64 / length.as_secs_f64());
                self.share = (self.share * 1.5).min(1.0);
            }
            self.round = (now, 0, false);
        }
    }

    pub fn assume(&mut self, capacity: f64) {
        self.capacity = self.capacity.max(capacity);
    }

    /// Starts from an equal share among this many senders, and takes more if no queue shows.
    pub fn share_among(&mut self, senders: usize, now: Instant) {
        (self.share, self.round) = (1.0 / senders as f64, (now, 0, false));
    }

    fn rate(&self) -> f64 {
        self.capacity * self.share * pace_gain(self.queued)
    }

    pub(in crate::quic) fn shift_load(&mut self, change: f64) {
        self.load += change;
    }

    pub(in crate::quic) fn spend(&mut self, bytes: usize) {
        self.bucket.spend(bytes);
        // Frames spend without taking turns, and bulk that comes much later must not pay for them all.
        self.bucket.forgive_beyond(LEAST_BURST + self.rate() * LONGEST_DEBT);
    }

    /// Whether the next peer may have its turn, which may overdraw a little.
    pub fn is_open(&mut self, now: Instant) -> bool {
        self.bucket.fill(now, self.rate(), self.slack.max(2 * JITTER)) > 0.0
            && self.load < self.capacity * self.share
    }

    /// When the next turn comes, unless that takes an acknowledgement.
    pub fn deadline(&self) -> Option<Instant> {
        let waits = !self.turns.is_empty() && self.load < self.capacity * self.share;
        waits.then(|| self.bucket.ready_at(0, self.rate()))
    }
}
