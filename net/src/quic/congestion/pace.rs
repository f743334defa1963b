//! One path's capacity, and the share of it that this rank uses.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use super::{
    Assumption, Feedback, JITTER, PathState, STALL, WINDOW_GAIN, bucket::Bucket, feedback::Report,
    loss::RandomLoss, pace_gain,
};

/// What a path is taken to carry in a round trip until it has shown more.
const FIRST_FLIGHT: f64 = 64e3;
/// Until a queue shows, each flight leaves this much faster than the known capacity. The window
/// keeps it short, and its acknowledgements show how fast the path could take it.
const STARTING_GAIN: f64 = 8.0;
/// A short path's window has room for stalls. Left full, it would hold up the peer's acknowledgements.
const DRAINING_GAIN: f64 = 0.9;
const LEAST_CAPACITY: f64 = 10e3;
/// Frames may exceed the window and the pace by this much, so that bulk does not hold them up.
const FRAME_OVERDRAFT: f64 = 20e3;
/// Resends may exceed the window by this much: the longest packet and a little.
const RESEND_OVERDRAFT: u64 = 96 << 10;
/// No busy scheduler explains a round trip this long.
const BLOATED: Duration = Duration::from_millis(100);
/// The period of the timers that pace.
const LEAST_ROOM: Duration = Duration::from_millis(1);
/// A path that has not been as quick as its base for this long has become longer.
const BASE_MEMORY: Duration = Duration::from_secs(10);
const IN_USE: Duration = Duration::from_secs(3);
/// A peak is remembered for this many times its length.
const PEAK_MEMORY: u32 = 8;
const ANCHORS: usize = 6;

/// A queue this many round trips long shows that the path is full.
const QUEUED: f64 = 0.08;
/// A queue this many round trips long is more than this path's own window makes.
const CROWDED: f64 = 0.55;
/// Beside others, the share is at most this, which leaves them half of a queue one round trip deep.
const NEIGHBOURLY_SHARE: f64 = 0.65;
/// What a share regains in a round trip beside a queue: about as much as Cubic.
const SLOW_RECOVERY: f64 = 0.003;
const FAST_RECOVERY: f64 = 0.02;

/// One round trip's acknowledgements.
#[derive(Debug)]
struct Round {
    began: Instant,
    acked: f64,
    lost: f64,
    quickest: Duration,
    slowest: Duration,
    /// Whether something was lost while the queue was long.
    overflowed: bool,
}

impl Round {
    fn new(began: Instant) -> Self {
        Self {
            began,
            acked: 0.0,
            lost: 0.0,
            quickest: Duration::MAX,
            slowest: Duration::ZERO,
            overflowed: false,
        }
    }
}

#[derive(Debug)]
pub(in crate::quic) struct Pace {
    pub feedback: Feedback,
    pub loss: RandomLoss,
    /// Bytes per second that the path has been seen to carry.
    capacity: f64,
    /// What acknowledgements alone have shown, once a first flight has put the guess to the test.
    shown: Option<f64>,
    /// A few datagrams, which may always be in flight.
    least_window: f64,
    share: f64,
    recovery: f64,
    /// Rounds in a row with a crowded queue. A stall makes only one.
    crowded_rounds: u32,
    starting: bool,
    base: Duration,
    latest: Duration,
    /// The longest recent round trip, and when it ended.
    peak: (Instant, Duration),
    /// The most slack that the path's queue has room for, once it has overflowed.
    room: Duration,
    /// Since this time, the quickest round trip while little of this path's own was in flight.
    quiet: (Instant, Duration),
    in_flight: f64,
    /// Lost bytes that quinn has yet to send again.
    to_resend: f64,
    bucket: Bucket,
    acked: u64,
    /// Send times, each with the bytes that were acknowledged before the packets from then on.
    anchors: VecDeque<(Instant, u64)>,
    round: Round,
    cut_at: Instant,
    fed_at: Instant,
    /// The last acknowledgement, or the start of the burst if that is later.
    awaited_since: Instant,
    /// The end of the last round that carried more than a few packets.
    used_at: Option<Instant>,
}

/// What an update means for the uplink.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Signal {
    pub(super) acked: u64,
    pub(super) round_trip: Duration,
    pub(super) slack: Duration,
    pub(super) queued: bool,
    pub(super) overflowed: bool,
    pub(super) collapsed: bool,
    pub(super) capacity: f64,
}

/// The delay that is no sign of a queue. On a long path the window's excess covers a stall, and on a
/// local one the rate is so high that it would overflow a socket's buffer.
fn slack(base: Duration) -> Duration {
    if base < JITTER / 2 { JITTER } else { STALL.saturating_sub(base / 4).max(JITTER) }
}

impl Pace {
    pub fn new(now: Instant, round_trip: Duration, datagram: u16) -> Self {
        let least_window = 4.0 * f64::from(datagram);
        Self {
            feedback: Feedback::default(),
            loss: RandomLoss::default(),
            quiet: (now, Duration::MAX),
            capacity: FIRST_FLIGHT / (round_trip + slack(round_trip)).as_secs_f64(),
            shown: None,
            least_window,
            share: 1.0,
            recovery: FAST_RECOVERY,
            crowded_rounds: 0,
            starting: true,
            base: round_trip,
            latest: round_trip,
            peak: (now, round_trip),
            room: STALL,
            in_flight: 0.0,
            to_resend: 0.0,
            bucket: Bucket::new(now, least_window),
            acked: 0,
            anchors: VecDeque::new(),
            round: Round::new(now),
            cut_at: now,
            fed_at: now,
            awaited_since: now,
            used_at: None,
        }
    }

    /// Forgets the path. What is in flight on it is still to be acknowledged or lost.
    pub fn restart(&mut self, now: Instant, round_trip: Duration, datagram: u16) {
        *self = Self { feedback: self.feedback.clone(), ..Self::new(now, round_trip, datagram) };
    }

    pub fn capacity(&self) -> f64 {
        self.capacity
    }

    pub fn base(&self) -> Duration {
        self.base
    }

    pub fn state(&self) -> PathState {
        let RandomLoss { packets, lost, .. } = self.loss;
        PathState {
            capacity: self.capacity,
            is_measured: !self.starting,
            window: self.window() as usize,
            room: self.room,
            packets,
            lost,
        }
    }

    /// Starts from what was measured elsewhere.
    pub fn assume(&mut self, Assumption { capacity, loss, room }: Assumption) {
        self.room = room;
        (self.capacity, self.share, self.starting) = (capacity.max(LEAST_CAPACITY), 1.0, false);
        self.loss.assume(loss);
    }

    pub fn is_starting(&self) -> bool {
        self.starting
    }

    /// The rate that what is in flight stands for. A silent peer's data takes up no link.
    pub fn load(&self, now: Instant) -> f64 {
        let is_silent = now > self.awaited_since + 4 * (self.latest + self.slack());
        if is_silent { 0.0 } else { self.in_flight / self.window_time() }
    }

    /// Whether it has lately carried enough for its capacity to be up to date.
    pub fn is_in_use(&self, now: Instant) -> bool {
        self.used_at.is_some_and(|used_at| now < used_at + IN_USE)
    }

    /// Bytes per second at which data leaves.
    fn rate(&self) -> f64 {
        let gain = match self.starting {
            true => STARTING_GAIN,
            false if self.is_short() && self.latest > self.base + self.slack() * 2 / 3 => DRAINING_GAIN,
            false if self.is_short() => pace_gain(self.latest > self.base + self.slack() / 3),
            false => pace_gain(self.is_queued()),
        };
        self.capacity * self.share * gain
    }

    /// Whether it leaves the local network, but has much slack for its round trip.
    fn is_short(&self) -> bool {
        (JITTER / 2..STALL).contains(&self.base) && self.slack() > self.base / 2
    }

    fn is_queued(&self) -> bool {
        self.queue(self.latest) > QUEUED
    }

    fn window_time(&self) -> f64 {
        // A starting flight arrives all at once, and must fit a queue of one round trip.
        let excess = if self.starting { 0.0 } else { (WINDOW_GAIN - 1.0) * self.base.as_secs_f64() };
        excess + (if self.starting { self.base } else { self.transit() } + self.slack()).as_secs_f64()
    }

    fn slack(&self) -> Duration {
        slack(self.base).min(self.room.max(self.base / 4).max(LEAST_ROOM))
    }

    /// The round trip of a full datagram that meets no queue. A slow link takes its time over it.
    fn transit(&self) -> Duration {
        self.base + Duration::from_secs_f64(self.least_window / 4.0 / self.capacity).min(self.base)
    }

    /// Takes a loss beside a queue to show how deep that queue can get. The window is to fill most of it.
    fn note_loss(&mut self, bytes: f64, sent: Option<Instant>) {
        self.to_resend += bytes;
        let depth = self.round.slowest.saturating_sub(self.transit());
        if self.base >= JITTER / 2 && depth > self.base.mul_f64(CROWDED) {
            // A loss at the end of a flight shows only once the queue has drained, when delays are mere jitter.
            let peak = Some(self.peak).filter(|&(ended, _)| Some(ended) >= sent).map(|(_, peak)| peak);
            let depth = depth.max(peak.unwrap_or_default().saturating_sub(self.transit()));
            // A queue on the way back adds to the depth that shows, so the least counts.
            let room = depth.mul_f64(0.8).saturating_sub(self.base.mul_f64(WINDOW_GAIN - 1.0));
            self.room = self.room.min(room);
            if bytes > FIRST_FLIGHT / 4.0 {
                self.end_starting();
            }
        }
    }

    fn end_starting(&mut self) {
        if std::mem::take(&mut self.starting) {
            self.capacity = self.shown.map_or(self.capacity, |shown| shown.max(self.capacity / 4.0));
        }
    }

    fn window(&self) -> f64 {
        (self.capacity * self.share * self.window_time()).max(self.least_window)
    }

    /// The queue that a round trip of this length met, in round trips, beyond what jitter explains.
    fn queue(&self, round_trip: Duration) -> f64 {
        let empty = self.transit() + self.slack();
        round_trip.saturating_sub(empty).div_duration_f64(empty)
    }

    /// Takes in what acknowledgements have told.
    pub fn update(&mut self) -> Signal {
        let report = self.feedback.exchange(self.window() as u64 + RESEND_OVERDRAFT);
        self.take(report)
    }

    fn take(&mut self, report: Report) -> Signal {
        self.in_flight = report.in_flight.map_or(self.in_flight, |bytes| bytes as f64);
        let mut signal =
            Signal { acked: report.acked, round_trip: self.base, slack: self.slack(), ..Signal::default() };
        if let Report { sent: Some((oldest, newest)), acked_at: Some(now), .. } = report {
            self.latest = now.saturating_duration_since(newest);
            self.awaited_since = now;
            self.follow_base(now, report.acked);
            // Without the slack for stalls, which can hide a full queue.
            let is_crowded = self.latest > (self.base + JITTER.min(self.slack())).mul_f64(1.0 + CROWDED);
            self.loss.note_queue(now, is_crowded.then_some(self.latest));
            self.sample(oldest, now, report.acked);
            self.round.acked += report.acked as f64;
            self.round.quickest = self.round.quickest.min(self.latest);
            self.round.slowest = self.round.slowest.max(self.latest);
            signal.queued = self.is_queued();
            if signal.queued && self.acked >= FIRST_FLIGHT as u64 / 4 {
                self.end_starting();
            }
        }
        if report.lost > 0 {
            self.note_loss(report.lost as f64, report.lost_sent);
        }
        let (peak_at, peak) = self.peak;
        if let Some(now) =
            report.acked_at.filter(|&now| self.latest >= peak || now > peak_at + PEAK_MEMORY * peak)
        {
            self.peak = (now, self.latest);
        }
        let follows_cut =
            report.lost_sent.is_some_and(|sent| sent < self.cut_at + 2 * self.base) && !self.starting;
        let overshot = self.starting && report.lost as f64 > self.least_window;
        if !(follows_cut || overshot) {
            self.loss.record(report.packets.into(), (report.lost as f64 * 4.0 / self.least_window).ceil());
        }
        // What left before the last cut says nothing about the rate since.
        if report.lost_sent.is_some_and(|sent| sent >= self.cut_at) {
            self.round.lost += report.lost as f64;
            signal.overflowed = self.queue(self.latest) > CROWDED;
            self.round.overflowed |= signal.overflowed;
        }
        if let Report { sent: Some((_, newest)), acked_at: Some(now), .. } = report
            && newest >= self.round.began
            && now >= self.round.began + JITTER
        {
            signal.collapsed = self.end_round(now);
        }
        // An idle path's capacity may be long out of date.
        let is_current = report.acked_at.is_some_and(|now| self.is_in_use(now)) || signal.collapsed;
        Signal { capacity: if is_current { self.capacity } else { 0.0 }, ..signal }
    }

    fn follow_base(&mut self, now: Instant, acked: u64) {
        self.base = self.base.min(self.latest);
        if self.in_flight + (acked as f64) < self.least_window {
            self.quiet.1 = self.quiet.1.min(self.latest);
        }
        if now > self.quiet.0 + BASE_MEMORY && self.quiet.1 < Duration::MAX {
            // A few samples on a busy machine may all be late, so only a clear change counts.
            self.base = if self.queue(self.quiet.1) > 0.25 { self.quiet.1 } else { self.base };
            self.quiet = (now, Duration::MAX);
        }
    }

    /// All that was sent since an anchor has crossed the bottleneck in the time since, less one round
    /// trip. That bounds the capacity from below, however acknowledgements bunch up.
    fn sample(&mut self, oldest: Instant, now: Instant, acked: u64) {
        // The base is known only to within the timers' jitter, which a short span would magnify.
        let least_span = JITTER.max(self.base / 8).max(self.slack() / 2);
        if self.anchors.back().is_none_or(|&(sent, _)| oldest >= sent + least_span) {
            if self.anchors.len() == ANCHORS {
                self.anchors.pop_front();
            }
            self.anchors.push_back((oldest, self.acked));
        }
        self.acked += acked;
        let doubt = if self.is_short() { JITTER / 2 } else { Duration::ZERO };
        for &(sent, before) in &self.anchors {
            let span = (now + doubt).saturating_duration_since(sent + self.base).max(least_span);
            let rate = (self.acked - before) as f64 / span.as_secs_f64();
            (self.capacity, self.shown) = (self.capacity.max(rate), self.shown.map(|shown| shown.max(rate)));
        }
    }

    /// Says whether the capacity turned out to be far less than it was.
    fn end_round(&mut self, now: Instant) -> bool {
        let round = std::mem::replace(&mut self.round, Round::new(now));
        let (queue, sent) = (self.queue(round.quickest), round.acked + round.lost);
        self.crowded_rounds = if queue > CROWDED { self.crowded_rounds + 1 } else { 0 };
        self.used_at = if sent > 2.0 * self.least_window { Some(now) } else { self.used_at };
        // A few packets are no evidence, whatever share of a small flight they are.
        let loss = (round.lost - self.least_window).max(0.0) / sent;
        let collapsed =
            loss > 0.3 || (queue > 4.0 && round.quickest > BLOATED && self.in_flight > self.window() / 2.0);
        if collapsed {
            let delivered = round.acked / (now - round.began).as_secs_f64();
            self.capacity = delivered.clamp(self.capacity / 4.0, self.capacity * 0.7).max(LEAST_CAPACITY);
            self.anchors.clear();
            // Those losses were not random, though the first looked so.
            self.loss.forget();
        } else if round.overflowed || loss > 0.05 {
            self.share = (self.share * if round.overflowed { 0.7 } else { 0.85 }).max(0.02);
        } else if queue > QUEUED {
            let most = if self.crowded_rounds > 2 { NEIGHBOURLY_SHARE } else { 1.0 };
            (self.share, self.recovery) = ((self.share + SLOW_RECOVERY).min(most), FAST_RECOVERY);
            return false;
        } else {
            self.room = self.room.max(LEAST_ROOM).mul_f64(1.0 + SLOW_RECOVERY).min(STALL);
            (self.share, self.recovery) =
                ((self.share + self.recovery).min(1.0), (self.recovery * 2.0).min(1.0));
            return false;
        }
        self.starting &= !collapsed;
        self.end_starting();
        (self.cut_at, self.recovery) = (now, FAST_RECOVERY);
        collapsed
    }

    /// How many bytes may go now.
    pub fn allowance(&mut self, now: Instant, frames: bool) -> usize {
        let tokens = self.bucket.fill(now, self.rate(), self.slack().max(JITTER));
        let room = if self.is_resending() { 0.0 } else { self.window() - self.in_flight };
        (tokens.min(room) + if frames { FRAME_OVERDRAFT } else { 0.0 }) as usize
    }

    /// Whether so much was lost that sending it again all at once could overflow the queue anew.
    pub fn is_resending(&self) -> bool {
        self.to_resend > self.least_window && self.base >= JITTER / 2
    }

    /// How many of those bytes may go now, or else when some may.
    pub fn resend_allowance(&mut self, now: Instant) -> Result<usize, Instant> {
        let tokens = self.bucket.fill(now, self.rate(), JITTER);
        if tokens > 0.0 { Ok(tokens as usize) } else { Err(self.bucket.ready_at(0, self.rate())) }
    }

    /// Notes what quinn has sent, lost bytes first. `None` means that it has no more.
    pub fn note_sent(&mut self, bytes: Option<usize>) {
        if self.is_resending() {
            self.bucket.spend(bytes.unwrap_or(0));
        }
        self.to_resend = bytes.map_or(0.0, |bytes| (self.to_resend - bytes as f64).max(0.0));
    }

    pub fn spend(&mut self, now: Instant, bytes: usize) {
        if bytes == 0 {
            return;
        }
        // Whoever shared the path in the last burst may be gone.
        if now > self.fed_at + 3 * (self.base + JITTER) && self.in_flight < self.least_window {
            self.share = self.share.midpoint(1.0);
            (self.round, self.latest) = (Round::new(now), self.base);
        }
        if self.in_flight < self.least_window {
            self.awaited_since = now;
        }
        self.bucket.spend(bytes);
        (self.in_flight, self.fed_at) = (self.in_flight + bytes as f64, now);
        if self.in_flight > 0.75 * FIRST_FLIGHT {
            self.shown.get_or_insert(0.0);
        }
    }

    /// When `bytes` may go, unless that takes an acknowledgement.
    pub fn ready_at(&self, bytes: usize) -> Option<Instant> {
        (self.window() - self.in_flight >= bytes as f64).then(|| self.bucket.ready_at(bytes, self.rate()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(60_000)]
    fn a_loss_that_shows_after_its_queue_has_drained_gives_that_queue_s_depth() {
        let (start, ms) = (Instant::now(), Duration::from_millis(1));
        let mut pace = Pace::new(start, 3 * ms, 1472);
        pace.assume(Assumption { capacity: 2.5e6, loss: 0.0, room: STALL });
        let acks = |sent: u32, acked: u32| {
            let (sent, acked_at) = (Some((start + sent * ms, start + sent * ms)), Some(start + acked * ms));
            Report { acked: 1400, packets: 1, sent, acked_at, ..Report::default() }
        };
        pace.take(acks(1, 23));
        pace.take(Report { lost: 10_000, lost_sent: Some(start + 2 * ms), ..acks(30, 36) });
        assert!(pace.room > 10 * ms, "{:?}", pace.room);
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn a_shallow_queue_that_overflows_narrows_the_window_and_paces_the_resends() {
        let (start, ms) = (Instant::now(), Duration::from_millis(1));
        let mut pace = Pace::new(start, 5 * ms, 1472);
        pace.assume(Assumption { capacity: 12e6, loss: 0.0, room: STALL });
        pace.spend(start, 200_000);
        let (sent, acked_at) = (Some((start, start)), Some(start + 10 * ms));
        pace.take(Report {
            acked: 60_000,
            sent,
            acked_at,
            lost: 140_000,
            lost_sent: Some(start),
            ..Report::default()
        });
        assert!(pace.window() < 12e6 * 0.010, "{} bytes fit neither the path nor its queue", pace.window());
        assert_eq!(pace.loss.to_repair(), None);
        let now = start + 100 * ms;
        let allowance = pace.resend_allowance(now).unwrap();
        assert!(allowance < 60_000 && pace.allowance(now, false) == 0);
        pace.note_sent(Some(allowance + 1));
        assert!(pace.resend_allowance(now).is_err_and(|at| at > now));
    }
}
