//! How an operation waits: by driving the actor itself for a while, and then asleep.

use std::{
    cell::Cell,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use super::{Rank, State};
use crate::actor::TaskKey;

/// A spinning poll gives way to other tasks after this long without progress.
const IDLE_SLICE: Duration = Duration::from_micros(30);
/// The first poll gives way sooner, as what it waits for may be the next future in a `join!`.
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
        let idle_slice = if first { FIRST_SLICE } else { IDLE_SLICE };
        let (mut began, mut moved_at, mut read_at, mut asleep) = (None, None, None, false);
        loop {
            let outcome = attempt();
            let (now, mut state) = (Instant::now(), rank.lock());
            let stuck = match outcome {
                Attempt::Done(value) => {
                    let waker = state.actor.tasks.set_waker(task, None);
                    state.flush(now);
                    drop((state, waker));
                    return Poll::Ready(value);
                }
                Attempt::Stuck if asleep => {
                    state.flush(now);
                    return Poll::Pending;
                }
                Attempt::Stuck => true,
                Attempt::Moved => false,
            };
            let spins = MAY_SPIN.get() && state.claim(task, now, moved_at.is_none() && first || !stuck);
            let reads = spins && (stuck || read_at.is_none_or(|read_at| now > read_at + READ_EVERY));
            read_at = if reads { Some(now) } else { read_at };
            let moved = state.flush(now) | (reads && state.drive(now)) | !stuck;
            let (began, moved_at) = (*began.get_or_insert(now), moved_at.get_or_insert(now));
            if moved {
                *moved_at = now;
            }
            let gives_way = now > began + BUSY_SLICE || now > *moved_at + idle_slice;
            // News may come between an attempt and here, so one more follows once the waker is set.
            asleep = stuck && !spins;
            let replaced =
                (asleep || gives_way).then(|| state.actor.tasks.set_waker(task, Some(cx.waker().clone())));
            if gives_way && !asleep {
                state.turns.note_yield(task, now);
                drop((state, replaced));
                GIVING_WAY.set(true);
                cx.waker().wake_by_ref();
                GIVING_WAY.set(false);
                return Poll::Pending;
            }
            drop((state, replaced));
        }
    }
}

impl State {
    fn claim(&mut self, task: TaskKey, now: Instant, active: bool) -> bool {
        if active {
            self.turns.note_activity(now);
        }
        self.turns.claim(task, now, self.node.peers.nearest())
    }

    fn drive(&mut self, now: Instant) -> bool {
        let received = self.node.receive(now);
        if received {
            self.turns.note_activity(now);
        }
        (received || self.node.has_work()) && (self.flush(now) | received)
    }
}
