//! How an operation waits: by driving the actor itself for a while, and then asleep.

use std::{
    cell::Cell,
    task::{Context, Poll},
    time::{Duration, Instant},
};

use super::{Access, Hold, Manner, State};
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
pub(crate) struct Waiter {
    pub task: TaskKey,
    polled: bool,
    /// Whether it has moved a part of something long.
    streams: bool,
    hold: Option<Hold>,
}

impl Waiter {
    pub fn new(task: TaskKey) -> Self {
        Self { task, polled: false, streams: false, hold: None }
    }

    #[inline]
    pub fn release(&self, state: &mut State) {
        state.actor.tasks.remove(self.task);
        state.turns.release(self.task, &mut state.actor.tasks);
    }

    /// [`poll`](Self::poll) for an attempt that may fail.
    #[inline]
    pub fn poll_fallible<'a, T, E>(
        &mut self,
        access: &mut Access<'a>,
        cx: &mut Context<'_>,
        mut attempt: impl FnMut(&mut Access<'a>) -> Result<Attempt<T>, E>,
    ) -> Poll<Result<T, E>> {
        self.poll(access, cx, |access| match attempt(access) {
            Ok(Attempt::Done(value)) => Attempt::Done(Ok(value)),
            Ok(Attempt::Moved) => Attempt::Moved,
            Ok(Attempt::Stuck) => Attempt::Stuck,
            Err(error) => Attempt::Done(Err(error)),
        })
    }

    /// Tries `attempt` until it is done, or until it is time to give way.
    #[inline]
    pub fn poll<'a, T>(
        &mut self,
        access: &mut Access<'a>,
        cx: &mut Context<'_>,
        mut attempt: impl FnMut(&mut Access<'a>) -> Attempt<T>,
    ) -> Poll<T> {
        let is_first = !std::mem::replace(&mut self.polled, true);
        let mut wait = Wait {
            task: self.task,
            streams: &mut self.streams,
            hold: &mut self.hold,
            is_first,
            has_waker: !is_first,
            is_asleep: false,
            clock: None,
        };
        // Its own steps must not wake it.
        wait.clear_waker(access);
        loop {
            let stuck = match attempt(access) {
                Attempt::Done(value) => {
                    wait.clear_waker(access);
                    wait.conclude(access);
                    return Poll::Ready(value);
                }
                Attempt::Stuck => true,
                Attempt::Moved => false,
            };
            if !wait.goes_on(access, cx, stuck) {
                return Poll::Pending;
            }
        }
    }
}

/// One poll of an operation.
struct Wait<'w> {
    task: TaskKey,
    streams: &'w mut bool,
    hold: &'w mut Option<Hold>,
    is_first: bool,
    has_waker: bool,
    is_asleep: bool,
    /// There once it has had to wait.
    clock: Option<Clock>,
}

struct Clock {
    began: Instant,
    moved_at: Instant,
    read_at: Option<Instant>,
    yields: u32,
}

impl Wait<'_> {
    #[inline]
    fn clear_waker(&mut self, access: &mut Access<'_>) {
        if std::mem::take(&mut self.has_waker) {
            let _waker = access.state().actor.tasks.set_waker(self.task, None);
            access.release();
        }
    }

    /// Drives the actor between two attempts, and says whether there is to be another.
    fn goes_on(&mut self, access: &mut Access<'_>, cx: &mut Context<'_>, stuck: bool) -> bool {
        let (state, now) = (access.state(), super::now());
        if stuck && self.is_asleep {
            state.drive(now, false, false);
            return false;
        }
        let is_active = self.clock.is_none() && self.is_first || !stuck;
        let clock = self.clock.get_or_insert(Clock { began: now, moved_at: now, read_at: None, yields: 0 });
        *self.streams |= !stuck;
        // Even in the background: a neighbour's next block comes sooner than a thread is woken.
        let (is_awaited, is_near) = (MAY_SPIN.get(), state.node.peers.has_neighbors());
        if let (Some(gate), None, true) = (&state.gate, &self.hold, is_awaited) {
            *self.hold = Some(gate.hold());
        }
        let spins = (is_awaited || (is_near && *self.streams)) && state.claim(self.task, now, is_active);
        let reads = if stuck {
            spins || is_near
        } else {
            spins && clock.read_at.is_none_or(|read_at| now > read_at + READ_EVERY)
        };
        clock.read_at = if reads { Some(now) } else { clock.read_at };
        let moved = state.drive(now, reads, stuck && spins) | !stuck;
        if moved {
            (clock.moved_at, clock.yields) = (now, 0);
        }
        let yields = state.turns.manner == Manner::Yield || !is_awaited;
        let idles = match self.is_first && !state.actor.tasks.is_alone() {
            true => yields || now > clock.moved_at + FIRST_SLICE,
            false if yields => clock.yields >= IDLE_YIELDS,
            false => now > clock.moved_at + IDLE_SLICE,
        };
        // The first poll of a started operation takes its caller's time.
        let gives_way =
            (if is_awaited { idles && !moved } else { self.is_first }) || now > clock.began + BUSY_SLICE;
        let offers_core = yields && spins && !moved && !gives_way;
        clock.yields += u32::from(offers_core);
        // News may come between an attempt and here, so one more follows once the waker is set.
        self.is_asleep = stuck && !spins;
        if self.is_asleep || gives_way {
            return self.set_waker(access, cx, now);
        }
        self.clear_waker(access);
        // News is likely to end the operation, which then needs the lock again.
        if !(moved && stuck) {
            access.release();
        }
        if offers_core {
            offer_core(access, now);
        }
        true
    }

    /// Says whether another attempt follows. If not, the operation has given way.
    fn set_waker(&mut self, access: &mut Access<'_>, cx: &mut Context<'_>, now: Instant) -> bool {
        let state = access.state();
        let _replaced = state.actor.tasks.set_waker(self.task, Some(cx.waker().clone()));
        if !self.is_asleep {
            state.turns.note_yield(self.task, now);
        }
        access.release();
        self.has_waker = true;
        if !self.is_asleep {
            GIVING_WAY.set(true);
            cx.waker().wake_by_ref();
            GIVING_WAY.set(false);
        }
        self.is_asleep
    }

    /// Sends what the operation has queued.
    #[inline]
    fn conclude(&self, access: &mut Access<'_>) {
        let state = access.state();
        if state.turns.is_overdue() || !state.is_settled() {
            self.catch_up(access);
        }
    }

    /// A sender that is faster than its neighbour waits for it here, as a backlog would slow both.
    fn catch_up(&self, access: &mut Access<'_>) {
        let (mut now, state) = (super::now(), access.state());
        let is_due = state.turns.is_overdue() || state.node.peers.backlog() > 0;
        let spins = is_due && MAY_SPIN.get() && state.claim(self.task, now, true);
        state.drive(now, spins, false);
        let (yields, limit) = (state.turns.manner == Manner::Yield, now + IDLE_SLICE);
        state.turns.is_stalled &= state.node.peers.backlog() > 0;
        for round in 0.. {
            let state = access.state();
            if !spins || state.turns.is_stalled || state.node.peers.backlog() == 0 {
                break;
            }
            state.turns.is_stalled =
                if yields { round >= IDLE_YIELDS || now > limit + state.turns.lease } else { now > limit };
            access.release();
            if yields {
                now = offer_core(access, now);
            } else {
                (0..16).for_each(|_| std::hint::spin_loop());
                now = super::now();
                access.state().drive(now, true, false);
            }
        }
    }
}

/// Lets other threads run, takes in what they have sent, and gives the time.
fn offer_core(access: &mut Access<'_>, offered_at: Instant) -> Instant {
    std::thread::yield_now();
    let (now, state) = (super::now(), access.state());
    state.turns.time_yield(offered_at, now);
    state.drive(now, true, false);
    now
}

impl State {
    fn claim(&mut self, task: TaskKey, now: Instant, active: bool) -> bool {
        if active {
            self.turns.note_activity(now);
        }
        self.turns.claim(task, now, self.node.peers.nearest())
    }

    /// Sends what is queued, and takes in news if it `reads`, after a moment's wait if it `lingers`. Says whether anything happened.
    #[inline]
    fn drive(&mut self, now: Instant, reads: bool, lingers: bool) -> bool {
        let sent = !self.is_settled() && self.flush(now);
        if !reads {
            return sent;
        }
        if lingers && !sent && self.turns.manner == Manner::Spin {
            self.node.await_record();
        }
        let received = self.node.poll(now);
        if received {
            self.turns.note_activity(now);
        }
        sent | ((received || self.node.has_work()) && (self.flush(now) | received))
    }
}
