//! Whose turn it is to run the actor.
//!
//! One waiter at a time, the spinner, polls the socket. While it keeps coming back the home task
//! stands by and does not listen, so that no packet wakes a second thread.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use crate::actor::{TaskKey, Tasks};

/// Waiters spin this long after the last sign of life, which covers a near peer's answer. The home task
/// keeps away as long after a waiter has driven.
const LEASE: Duration = Duration::from_micros(500);
/// The same on a crowded host, where the waiter or its peer may be waiting for a core.
const CROWDED_LEASE: Duration = Duration::from_millis(4);
/// A spinner that has not been polled for this long loses its turn to another waiter.
const NEGLECT: Duration = Duration::from_micros(100);
/// A yield that takes this long gave the core to a thread that computes, from which a sleeper would take it back.
const SLOW_YIELD: Duration = Duration::from_micros(1500);
/// Each slow yield counts as this many quick ones. After three, waiters sleep instead for a while.
const SLOW_WEIGHT: u32 = 64;
/// That while doubles as long as yields stay slow.
const SLEEPY_TIME: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(256)];
/// After so many operations that never had to wait, one drives anyway.
const UNDRIVEN: u32 = 128;
/// A wait this soon after a start leaves the home task no time to be of use.
const PROMPT: Duration = Duration::from_micros(100);
/// After so many such waits in a row, a start no longer wakes it. It comes by itself when the lease ends.
const HABIT: u32 = 8;
/// A peer farther than this is not worth spinning for.
const NEAR: Duration = Duration::from_millis(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    /// It wakes for packets, and at this time.
    Listening(Option<Instant>),
    /// It wakes after each lease to see whether waiters still drive.
    StandingBy,
    /// It is about to run.
    Rung,
    Stopped,
}

/// How a waiter passes the time until a near peer answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Manner {
    /// There is a core for each rank.
    Spin,
    /// It offers its core to the others between looks, which costs less than to sleep and be woken.
    Yield,
    /// Any time that it took would come out of a quota that others need.
    Sleep,
}

impl Manner {
    pub fn new(load: f64, is_rationed: bool) -> Self {
        match (load > 1.0, is_rationed) {
            (false, _) => Self::Spin,
            (true, false) => Self::Yield,
            (true, true) => Self::Sleep,
        }
    }
}

#[derive(Debug)]
pub(super) struct Turns {
    pub manner: Manner,
    pub lease: Duration,
    /// How long a waiter spins, if the user has said.
    pub spin: Option<Duration>,
    pub home: Home,
    /// Whether the home task is to be woken.
    pub ring: bool,
    spinner: Option<TaskKey>,
    /// When a waiter last drove.
    driven_at: Option<Instant>,
    active_at: Option<Instant>,
    undriven: u32,
    /// The first start since the last wait.
    started_at: Option<Instant>,
    prompt_waits: u32,
    slow_yields: u32,
    sleepy_until: Option<Instant>,
    sleepy_time: Duration,
    /// Set while a neighbour is known not to read.
    pub is_stalled: bool,
    /// Waiters that would spin, or that yielded and may never be polled again.
    queued: FxHashSet<TaskKey>,
}

impl Turns {
    pub fn new(manner: Manner, has_remote: bool) -> Self {
        let queued = FxHashSet::default();
        Self {
            manner,
            lease: if manner == Manner::Yield && !has_remote { CROWDED_LEASE } else { LEASE },
            spin: None,
            home: Home::Rung,
            ring: false,
            spinner: None,
            driven_at: None,
            active_at: None,
            undriven: 0,
            started_at: None,
            prompt_waits: 0,
            slow_yields: 0,
            sleepy_until: None,
            sleepy_time: SLEEPY_TIME[0],
            is_stalled: false,
            queued,
        }
    }

    /// Notes that something happened, so that more is likely to happen soon.
    #[inline]
    pub fn note_activity(&mut self, now: Instant) {
        self.active_at = Some(now);
    }

    /// Says whether the task is to spin. If not, someone else will wake it.
    #[inline]
    pub fn claim(&mut self, task: TaskKey, now: Instant, nearest: Duration) -> bool {
        self.undriven = 0;
        let within = |since: Option<Instant>, time| since.is_some_and(|since| now < since + time);
        if self.spinner.is_some_and(|spinner| spinner != task) && within(self.driven_at, NEGLECT) {
            self.queued.insert(task);
            return false;
        }
        let sleeps = self.manner == Manner::Sleep || Some(now) < self.sleepy_until;
        if sleeps
            || !((nearest < NEAR || self.spin.is_some())
                && within(self.active_at, self.spin.unwrap_or(self.lease)))
        {
            self.spinner.take_if(|spinner| *spinner == task);
            self.hand_over();
            return false;
        }
        self.queued.extend(self.spinner.replace(task).filter(|&before| before != task));
        self.driven_at = Some(now);
        true
    }

    /// Notes that a waiter offered its core at one time, and had it back at the other.
    pub fn time_yield(&mut self, offered_at: Instant, now: Instant) {
        let is_slow = now > offered_at + SLOW_YIELD;
        self.slow_yields =
            if is_slow { self.slow_yields + SLOW_WEIGHT } else { self.slow_yields.saturating_sub(1) };
        if self.slow_yields > 2 * SLOW_WEIGHT {
            (self.slow_yields, self.sleepy_until) = (2 * SLOW_WEIGHT, Some(now + self.sleepy_time));
            self.sleepy_time = SLEEPY_TIME[1].min(2 * self.sleepy_time);
        } else if self.slow_yields <= SLOW_WEIGHT {
            self.sleepy_time = SLEEPY_TIME[0];
        }
    }

    /// Counts an operation that has ended, and says whether it is time that one drove. Those that
    /// never wait would leave all to the home task, which then takes the core that they need.
    #[inline]
    pub fn is_overdue(&mut self) -> bool {
        self.undriven += 1;
        self.undriven >= UNDRIVEN
    }

    /// Notes that the task gives way with work left, which someone must take up if it is neglected.
    pub fn note_yield(&mut self, task: TaskKey, now: Instant) {
        if self.spinner != Some(task) {
            self.queued.insert(task);
        }
        self.need_home_by(Some(now + self.lease));
    }

    /// Forgets a task that has ended, and passes its turn on.
    #[inline]
    pub fn release(&mut self, task: TaskKey, tasks: &mut Tasks) {
        if !self.queued.is_empty() {
            self.queued.remove(&task);
        }
        if self.spinner.take_if(|spinner| *spinner == task).is_some()
            && let Some(&next) = self.queued.iter().next()
        {
            self.queued.remove(&next);
            tasks.wake(next);
        }
    }

    /// Notes that an operation goes on in the background.
    pub fn note_start(&mut self, now: Instant) {
        if now > *self.started_at.get_or_insert(now) + PROMPT {
            self.prompt_waits = 0;
        }
        if self.prompt_waits < HABIT {
            self.hand_over();
        }
    }

    /// Notes that the program waits, or could have.
    #[inline]
    pub fn note_wait(&mut self, now: Instant) {
        if let Some(started_at) = self.started_at.take() {
            self.prompt_waits =
                if now > started_at + PROMPT { 0 } else { self.prompt_waits.saturating_add(1) };
        }
    }

    fn hand_over(&mut self) {
        self.driven_at = None;
        if self.home == Home::StandingBy {
            (self.home, self.ring) = (Home::Rung, true);
        }
    }

    pub fn is_home_listening(&self) -> bool {
        matches!(self.home, Home::Listening(_))
    }

    pub fn need_home_by(&mut self, due: Option<Instant>) {
        if let (Home::Listening(wakes_at), Some(due)) = (self.home, due)
            && wakes_at.is_none_or(|wakes_at| due < wakes_at)
        {
            (self.home, self.ring) = (Home::Rung, true);
        }
    }

    /// Says whether the home task is to drive, and if so wakes the waiters that were left behind.
    pub fn take_over(&mut self, now: Instant, tasks: &mut Tasks) -> bool {
        if self.driven_at.is_some_and(|driven_at| now < driven_at + self.lease) {
            return false;
        }
        self.spinner
            .take()
            .into_iter()
            .chain(std::mem::take(&mut self.queued))
            .for_each(|task| tasks.wake(task));
        true
    }

    pub fn stop(&mut self) {
        (self.home, self.ring) = (Home::Stopped, true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ntest::timeout(60_000)]
    fn a_start_wakes_the_home_task_unless_waits_have_been_prompt() {
        let (mut turns, now) = (Turns::new(Manner::Spin, false), Instant::now());
        let mut wakes = |wait_after| {
            turns.home = Home::StandingBy;
            turns.note_start(now);
            turns.note_wait(now + wait_after);
            turns.home == Home::Rung
        };
        assert!((0..HABIT).all(|_| wakes(PROMPT / 2)));
        assert_eq!([wakes(PROMPT / 2), wakes(2 * PROMPT), wakes(PROMPT / 2)], [false, false, true]);
    }

    #[test]
    #[ntest::timeout(60_000)]
    fn waiters_sleep_within_a_quota_and_beside_threads_that_compute() {
        let (task, now) = (Tasks::default().add(), Instant::now());
        let spins = |turns: &mut Turns, now| {
            turns.note_activity(now);
            turns.claim(task, now, Duration::ZERO)
        };
        assert!(spins(&mut Turns::new(Manner::new(1.0, true), false), now));
        assert!(!spins(&mut Turns::new(Manner::new(2.0, true), false), now));
        let (mut crowded, later) = (Turns::new(Manner::new(4.0, false), false), now + 2 * SLOW_YIELD);
        for _ in 0..3 {
            assert!(spins(&mut crowded, later));
            crowded.time_yield(now, later);
        }
        assert!(!spins(&mut crowded, later) && spins(&mut crowded, later + SLEEPY_TIME[0]));
    }
}
