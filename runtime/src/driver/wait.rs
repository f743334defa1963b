//! How an operation waits: by driving the actor itself for a while, and then asleep.

use std::{
    cell::Cell,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use super::{Manner, Rank, State};
use crate::actor::TaskKey;

/// A spinning poll gives way to other tasks after this long without progress.
const IDLE_SLICE: Duration = Duration::from_micros(30);
/// On a crowded machine, where time passes without it, after it has offered its core this often.
const IDLE_YIELDS: u32 = 16;
/// Beside other operations the first poll gives way sooner, as what it waits for may be the next future in a `join!`.
const FIRST_SLICE: Duration = Duration::from_micros(1);
/// An operation that has work reads the socket only this often, as a read of nothing costs too.
const READ_EVERY: Duration = Duration::from_micros(120);
/// Any poll gives way after this long.
const BUSY_SLICE: Duration = Duration::from_micros(1000);

thread_local! {
    static MAY_SPIN: Cell<bool> = const { Cell::new(true) };
    static GIVING_WAY: Cell<bool> = const { Cell::new(false) };
}

/// Tells a waker that the wake is only a waiter giving way. If no poll follows, another wake does.
pub(crate) fn is_giving_way() -> bool {
    GIVING_WAY.get()
}

/// Runs `poll` for an operation that nobody waits for.
pub(crate) fn without_spinning<T>(poll: impl FnOnce() -> T) -> T {
    let before = MAY_SPIN.replace(false);
    let result = poll();
    MAY_SPIN.set(before);
    result
}

/// The outcome of trying an operation once.
pub(crate) enum Attempt<T> {
    Done(T),
    /// It moved, and may move again at once.
    Moved,
    /// It needs news from the actor.
    Stuck,
}

/// An operation's place among those who wait. It must be given up with [`release`](Self::release).
#[derive(Debug)]
pub(crate) struct Waiter {
    pub task: TaskKey,
    polled: bool,
}

impl Waiter {
    pub fn new(task: TaskKey) -> Self {
        Self { task, polled: false }
    }

    pub fn release(&self, state: &mut State) {
        state.actor.tasks.remove(self.task);
        state.turns.release(self.task, &mut state.actor.tasks);
    }

    /// [`poll`](Self::poll) for an attempt that may fail.
    pub fn poll_fallible<T, E>(
        &mut self,
        rank: &Rank,
        cx: &mut Context<'_>,
        mut attempt: impl FnMut() -> Result<Attempt<T>, E>,
    ) -> Poll<Result<T, E>> {
        self.poll(rank, cx, || match attempt() {
            Ok(Attempt::Done(value)) => Attempt::Done(Ok(value)),
            Ok(Attempt::Moved) => Attempt::Moved,
            Ok(Attempt::Stuck) => Attempt::Stuck,
            Err(error) => Attempt::Done(Err(error)),
        })
    }

    /// Tries `attempt` until it is done, or until it is time to give way.
    pub fn poll<T>(
        &mut self,
        rank: &Rank,
        cx: &mut Context<'_>,
        mut attempt: impl FnMut() -> Attempt<T>,
    ) -> Poll<T> {
        let (task, first) = (self.task, !std::mem::replace(&mut self.polled, true));
        if !first {
            let _woken_by_own_steps = rank.lock().actor.tasks.set_waker(task, None);
        }
        let mut clock = None;
        let mut asleep = false;
        loop {
            let outcome = attempt();
            let mut state = rank.lock();
            let stuck = match outcome {
                Attempt::Done(value) => {
                    let waker = asleep.then(|| state.actor.tasks.set_waker(task, None));
                    state.settle();
                    drop((state, waker));
                    return Poll::Ready(value);
                }
                Attempt::Stuck if asleep => {
                    state.settle();
                    return Poll::Pending;
                }
                Attempt::Stuck => true,
                Attempt::Moved => false,
            };
            let now = Instant::now();
            let spins = MAY_SPIN.get() && state.claim(task, now, clock.is_none() && first || !stuck);
            let clock = clock.get_or_insert(Clock { began: now, moved_at: now, read_at: None, yields: 0 });
            let reads = spins && (stuck || clock.read_at.is_none_or(|read_at| now > read_at + READ_EVERY));
            clock.read_at = if reads { Some(now) } else { clock.read_at };
            let moved = state.drive(now, reads, stuck) | !stuck;
            if moved {
                (clock.moved_at, clock.yields) = (now, 0);
            }
            let (yields, is_alone) = (state.turns.manner == Manner::Yield, state.actor.tasks.is_alone());
            let idles = match first && !is_alone {
                true if yields => !moved,
                true => now > clock.moved_at + FIRST_SLICE,
                false if yields => clock.yields >= IDLE_YIELDS,
                false => now > clock.moved_at + IDLE_SLICE,
            };
            let gives_way = idles || now > clock.began + BUSY_SLICE;
            // News may come between an attempt and here, so one more follows once the waker is set.
            let was_asleep = std::mem::replace(&mut asleep, stuck && !spins);
            let waker = (asleep || gives_way).then(|| cx.waker().clone());
            let replaced = (waker.is_some() || was_asleep).then(|| state.actor.tasks.set_waker(task, waker));
            if gives_way && !asleep {
                state.turns.note_yield(task, now);
                drop((state, replaced));
                GIVING_WAY.set(true);
                cx.waker().wake_by_ref();
                GIVING_WAY.set(false);
                return Poll::Pending;
            }
            drop((state, replaced));
            if yields && spins && !moved {
                clock.yields += 1;
                std::thread::yield_now();
            }
        }
    }
}

/// How one poll has spent its time.
struct Clock {
    began: Instant,
    moved_at: Instant,
    read_at: Option<Instant>,
    yields: u32,
}

impl State {
    fn claim(&mut self, task: TaskKey, now: Instant, active: bool) -> bool {
        if active {
            self.turns.note_activity(now);
        }
        self.turns.claim(task, now, self.node.peers.nearest())
    }

    /// Sends what is queued, and takes in news if it `reads`. Says whether anything happened.
    #[inline]
    fn drive(&mut self, now: Instant, reads: bool, stuck: bool) -> bool {
        let sent = !(self.node.is_settled() && self.actor.is_settled()) && self.flush(now);
        if !reads {
            return sent;
        }
        if stuck && !sent && self.turns.manner == Manner::Spin {
            self.node.await_record();
        }
        let received = self.node.poll(now);
        if received {
            self.turns.note_activity(now);
        }
        sent | ((received || self.node.has_work()) && (self.flush(now) | received))
    }
}
