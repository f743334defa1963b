//! The link that all of a rank's far paths share.
//!
//! It is taken to be as fast as the fastest of them, until they have together carried more without
//! a queue.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::{JITTER, STALL, WINDOW_GAIN, bucket::Bucket, pace::Signal, pace_gain};

const LEAST_BURST: f64 = 1000.0;
/// In seconds.
const LONGEST_DEBT: f64 = 0.02;
/// Until a path has shown its own.
const FIRST_CAPACITY: f64 = 100e3;

/// The rounds behind a standing queue that show what the link carries now.
const FULL_ROUNDS: u32 = 8;

/// Two round trips' acknowledgements.
#[derive(Debug)]
struct Round {
    began: Instant,
    acked: u64,
    ever_queued: bool,
    always_queued: bool,
}

impl Round {
    fn new(began: Instant) -> Self {
        Self { began, acked: 0, ever_queued: false, always_queued: true }
    }
}

#[derive(Debug)]
pub(crate) struct Uplink {
    capacity: f64,
    /// What is left of it beside the other ranks of the site.
    share: f64,
    queued: bool,
    /// How late a turn may come without losing its place.
    slack: Duration,
    turn_at: Instant,
    /// The sum of the paths' [loads](super::Pace::load).
    load: f64,
    bucket: Bucket,
    round: Round,
    /// Since a queue overflowed: the best rate of any round, and how many met a queue throughout.
    ceiling: Option<(f64, u32)>,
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
            turn_at: now,
            load: 0.0,
            bucket: Bucket::new(now, LEAST_BURST),
            round: Round::new(now),
            ceiling: None,
            turns: VecDeque::new(),
        }
    }

    pub(in crate::quic) fn update(&mut self, now: Instant, signal: Signal) {
        self.capacity = if signal.collapsed { signal.capacity } else { self.capacity.max(signal.capacity) };
        self.queued = if signal.acked > 0 { signal.queued } else { self.queued };
        self.slack = signal.slack.max((signal.round_trip / 3).min(2 * JITTER));
        self.ceiling = self.ceiling.or(signal.overflowed.then_some((0.0, 0)));
        let round = &mut self.round;
        round.acked += signal.acked;
        (round.ever_queued, round.always_queued) =
            (round.ever_queued || signal.queued, round.always_queued && self.queued);
        if now.saturating_duration_since(round.began) > (2 * signal.round_trip).max(10 * JITTER) {
            self.end_round(now);
        }
    }

    fn end_round(&mut self, now: Instant) {
        let round = std::mem::replace(&mut self.round, Round::new(now));
        let rate = round.acked as f64 / (now - round.began).as_secs_f64();
        if !round.ever_queued {
            self.capacity = self.capacity.max(rate);
            self.share = (self.share * 1.5).min(1.0);
        }
        let ceiling =
            self.ceiling.map(|(best, full)| (best.max(rate), full + u32::from(round.always_queued)));
        self.ceiling = ceiling.filter(|&(best, _)| best * WINDOW_GAIN < self.capacity);
    }

    /// The most that it carries now. A link that slows a little shows only here, as paths keep their
    /// capacity through what may be a neighbour's traffic.
    pub fn ceiling(&self) -> f64 {
        self.ceiling.filter(|&(_, full)| full >= FULL_ROUNDS).map_or(f64::INFINITY, |(best, _)| best)
    }

    pub fn assume(&mut self, capacity: f64) {
        self.capacity = self.capacity.max(capacity);
    }

    /// Starts from an equal share among this many senders, and takes more if no queue shows.
    pub fn share_among(&mut self, senders: usize, now: Instant) {
        (self.share, self.round) = (1.0 / senders as f64, Round::new(now));
        self.ceiling = None;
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
        // A burst that follows a silence has nothing to catch up with.
        let follows_silence = now > std::mem::replace(&mut self.turn_at, now) + 2 * STALL;
        let depth = if follows_silence { self.slack.min(JITTER) } else { self.slack };
        self.bucket.fill(now, self.rate(), depth) > 0.0 && self.load < self.capacity * self.share
    }

    /// When the next turn comes, unless that takes an acknowledgement.
    pub fn deadline(&self) -> Option<Instant> {
        let waits = !self.turns.is_empty() && self.load < self.capacity * self.share;
        waits.then(|| self.bucket.ready_at(0, self.rate()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has `rate` acknowledged for two seconds.
    fn carry(uplink: &mut Uplink, now: &mut Instant, rate: f64, queued: bool) {
        let round_trip = Duration::from_millis(40);
        for step in 0..200 {
            *now += round_trip / 4;
            let (acked, overflowed) = ((rate / 100.0) as u64, queued && step == 9);
            uplink.update(*now, Signal { acked, round_trip, queued, overflowed, ..Signal::default() });
        }
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn a_halved_rate_shows_behind_a_queue_and_is_forgotten_when_it_recovers() {
        let mut now = Instant::now();
        let mut uplink = Uplink::new(now);
        uplink.assume(24e6);
        carry(&mut uplink, &mut now, 1e6, false);
        assert_eq!(uplink.ceiling(), f64::INFINITY, "sending little shows nothing");
        carry(&mut uplink, &mut now, 12e6, true);
        assert!((11e6..13e6).contains(&uplink.ceiling()), "{}", uplink.ceiling());
        carry(&mut uplink, &mut now, 24e6, false);
        assert_eq!(uplink.ceiling(), f64::INFINITY);
    }
}
