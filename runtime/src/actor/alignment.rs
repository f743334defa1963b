//! How far this rank's clock is from rank 0's.
//!
//! It asks rank 0 the time several times in a row, and trusts the quickest answer, taken to be from halfway.

use std::time::{Duration, Instant};

use rankwise_net::io::wall_nanos;

use super::{Actor, wire::Frame};
use crate::trace::Tracer;

const QUESTIONS: u32 = 5;
/// The time of a step, by which its readings may be stale. Within that, two processes of a machine have one clock.
const SAME_CLOCK: u64 = 5_000_000;
/// Clocks drift by some microseconds in a second.
const RENEW_EVERY: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(crate) struct Alignment {
    /// The nanoseconds to add to this rank's wall clock, and by how many at most that was wrong.
    pub offset: i64,
    pub error: u64,
    /// How many series of questions have ended.
    pub series: u64,
    /// Whether rank 0 is on this machine.
    pub may_share_clock: bool,
    /// A trace keeps the offset fresh.
    pub tracer: Option<Tracer>,
    renew_at: Option<Instant>,
    /// The answers still to come, and the least error so far with its offset.
    asking: Option<(u32, (u64, i64))>,
    /// Rank 0's time from the latest answer, which is yet to be timed.
    answer: Option<u64>,
    asked_at: u64,
    /// The peers that have asked this rank.
    askers: Vec<usize>,
}

impl Actor {
    /// Begins a series of questions, unless one is under way.
    pub fn align(&mut self, now: Instant) {
        if self.alignment.asking.is_none() {
            self.alignment.asking = Some((QUESTIONS, (u64::MAX, 0)));
            self.ask_time(now);
        }
    }

    fn ask_time(&mut self, now: Instant) {
        self.alignment.asked_at = wall_nanos(now);
        self.replies.push((0, Frame::WhatTime));
    }

    pub(super) fn on_what_time(&mut self, peer: usize) {
        self.alignment.askers.push(peer);
    }

    pub(super) fn on_time(&mut self, nanos: u64) {
        self.alignment.answer = Some(nanos);
    }

    #[inline]
    pub(super) fn keep_time(&mut self, now: Instant) {
        let Alignment { askers, answer, renew_at, .. } = &self.alignment;
        if !askers.is_empty() || answer.is_some() || renew_at.is_some_and(|due| due <= now) {
            self.answer_and_ask(now);
        }
    }

    #[cold]
    fn answer_and_ask(&mut self, now: Instant) {
        let (alignment, wall) = (&mut self.alignment, wall_nanos(now));
        let time = Frame::Time(wall.wrapping_add_signed(alignment.offset));
        self.replies.extend(alignment.askers.drain(..).map(|peer| (peer, time.clone())));
        if let (Some(theirs), Some((left, best))) = (alignment.answer.take(), &mut alignment.asking) {
            let error = wall.saturating_sub(alignment.asked_at) / 2;
            (*left, *best) =
                (*left - 1, (*best).min((error, theirs.wrapping_sub(wall - error).cast_signed())));
            if *left > 0 {
                return self.ask_time(now);
            }
            let (error, offset) = *best;
            let is_same =
                alignment.may_share_clock && offset.abs_diff(alignment.offset) <= error + SAME_CLOCK;
            (alignment.error, alignment.offset) =
                if is_same { (0, alignment.offset) } else { (error, offset) };
            (alignment.asking, alignment.series) = (None, alignment.series + 1);
            alignment.renew_at = alignment.tracer.as_ref().map(|_| now + RENEW_EVERY);
            alignment.tracer.iter().for_each(|tracer| tracer.note_offset(alignment.offset, alignment.error));
            self.tasks.wake_watchers();
        } else if alignment.renew_at.take_if(|due| *due <= now).is_some() && self.check_listening(0).is_ok() {
            self.align(now);
        }
    }
}
