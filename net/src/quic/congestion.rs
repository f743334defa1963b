//! Decides how fast data is handed to quinn.
//!
//! The window survives silences, since collectives come in bursts. It shrinks for a standing queue
//! or for heavy loss, and not for the odd lost packet on an empty path.

use std::{
    any::Any,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use quinn_proto::{
    RttEstimator,
    congestion::{Controller, ControllerFactory},
};

const FIRST_WINDOW: f64 = 128e3;
const LEAST_WINDOW: f64 = 32e3;
const MOST_WINDOW: f64 = 256e6;
/// Timers and schedulers alone delay packets this long.
const JITTER: Duration = Duration::from_millis(2);
/// Frames may exceed the window and the pace by this much, so that bulk does not hold them up.
const FRAME_OVERDRAFT: f64 = 32e3;

/// What acknowledgements have told since it was last read.
#[derive(Debug, Default, Clone, Copy)]
struct Report {
    acked: u64,
    lost: u64,
    in_flight: Option<u64>,
    /// When the newest acknowledged packet was sent, and how long ago that was.
    newest: Option<(Instant, Duration)>,
}

#[derive(Debug, Default)]
struct Shared {
    report: Report,
    window: u64,
}

/// The line between a [`Pace`] and the controller inside quinn.
#[derive(Debug, Default, Clone)]
pub(super) struct Feedback(Arc<Mutex<Shared>>);

impl ControllerFactory for Feedback {
    fn build(self: Arc<Self>, _: Instant, _: u16) -> Box<dyn Controller> {
        Box::new(Observer { feedback: (*self).clone(), acked: 0, newest: None, backstop: None })
    }
}

/// Reports to the [`Pace`], and limits quinn only where resends alone would exceed the window.
#[derive(Clone)]
struct Observer {
    feedback: Feedback,
    acked: u64,
    newest: Option<Instant>,
    backstop: Option<u64>,
}

impl Controller for Observer {
    fn on_ack(&mut self, _: Instant, sent: Instant, bytes: u64, _: bool, _: &RttEstimator) {
        self.acked += bytes;
        self.newest = self.newest.max(Some(sent));
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, _: bool, _: Option<u64>) {
        let Shared { report, window } = &mut *self.feedback.0.lock();
        report.acked += std::mem::take(&mut self.acked);
        report.in_flight = Some(in_flight);
        report.newest = self.newest.take().map(|sent| (sent, now - sent)).or(report.newest);
        let limit = *window + *window / 4 + 4 * FRAME_OVERDRAFT as u64;
        self.backstop = (in_flight > limit).then_some(limit);
    }

    fn on_congestion_event(&mut self, _: Instant, _: Instant, _: bool, lost_bytes: u64) {
        self.feedback.0.lock().report.lost += lost_bytes;
    }

    fn on_mtu_update(&mut self, _: u16) {}

    fn window(&self) -> u64 {
        // Above 32 bits, quinn also leaves pacing to us.
        self.backstop.unwrap_or(1 << 40)
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        self.window()
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

#[derive(Debug)]
struct Round {
    began: Instant,
    acked: u64,
    lost: u64,
    quickest: Duration,
    was_held_back: bool,
}

impl Round {
    fn new(began: Instant) -> Self {
        Self { began, acked: 0, lost: 0, quickest: Duration::MAX, was_held_back: false }
    }
}

#[derive(Debug)]
pub(super) struct Pace {
    pub feedback: Feedback,
    window: f64,
    in_flight: f64,
    starting: bool,
    least_round_trip: Duration,
    tokens: f64,
    refilled: Instant,
    round: Round,
}

impl Pace {
    pub fn new(now: Instant, round_trip: Duration) -> Self {
        Self {
            feedback: Feedback::default(),
            window: FIRST_WINDOW,
            in_flight: 0.0,
            starting: true,
            least_round_trip: round_trip,
            tokens: FIRST_WINDOW / 2.0,
            refilled: now,
            round: Round::new(now),
        }
    }

    /// Bytes per second.
    pub fn rate(&self) -> f64 {
        let gain = if self.starting { 2.0 } else { 1.2 };
        gain * self.window / self.least_round_trip.as_secs_f64().max(1e-5)
    }

    /// Takes in what acknowledgements have told.
    pub fn update(&mut self, now: Instant) {
        let report = {
            let shared = &mut *self.feedback.0.lock();
            shared.window = self.window as u64;
            std::mem::take(&mut shared.report)
        };
        self.in_flight = report.in_flight.map_or(self.in_flight, |bytes| bytes as f64);
        self.round.acked += report.acked;
        self.round.lost += report.lost;
        if let Some((sent, round_trip)) = report.newest {
            self.least_round_trip = self.least_round_trip.min(round_trip);
            self.round.quickest = self.round.quickest.min(round_trip);
            if sent >= self.round.began {
                self.end_round(now);
            }
        }
    }

    fn end_round(&mut self, now: Instant) {
        let round = std::mem::replace(&mut self.round, Round::new(now));
        let queue = round.quickest.saturating_sub(self.least_round_trip);
        let queued = queue > JITTER.max(self.least_round_trip / 4);
        let heavy_loss = round.lost > 4000 + round.acked / 16;
        let factor = match queued {
            _ if heavy_loss || (queued && round.lost > 0) => 0.7,
            true => 0.95,
            false if !round.was_held_back => 1.0,
            false if self.starting => 2.0,
            false => 1.1,
        };
        self.starting &= factor >= 1.0;
        self.window = (self.window * factor).clamp(LEAST_WINDOW, MOST_WINDOW);
    }

    /// How many bytes may go now.
    pub fn allowance(&mut self, now: Instant, frames: bool) -> usize {
        let burst = (self.rate() * 2.0 * JITTER.as_secs_f64()).max(LEAST_WINDOW);
        let earned = self.rate() * now.saturating_duration_since(self.refilled).as_secs_f64();
        (self.tokens, self.refilled) = (burst.min(self.tokens + earned), now.max(self.refilled));
        (self.tokens.min(self.window - self.in_flight) + if frames { FRAME_OVERDRAFT } else { 0.0 }) as usize
    }

    pub fn spend(&mut self, bytes: usize) {
        self.tokens -= bytes as f64;
        self.in_flight += bytes as f64;
    }

    /// Notes that data waits, and says when `bytes` may go, unless that takes an acknowledgement.
    pub fn hold_back(&mut self, bytes: usize) -> Option<Instant> {
        self.round.was_held_back = true;
        let wait = Duration::from_secs_f64((bytes as f64 + 1.0 - self.tokens).max(0.0) / self.rate());
        (self.window - self.in_flight >= bytes as f64).then_some(self.refilled + wait)
    }
}
